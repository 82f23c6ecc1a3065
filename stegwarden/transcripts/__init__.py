"""Reading recorded conversations from files."""
