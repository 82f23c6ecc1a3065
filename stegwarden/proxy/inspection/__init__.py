"""Taking the text of requests and replies through the pipeline, for every entry point."""
