"""The steps that every message takes, whichever entry point it came through."""
