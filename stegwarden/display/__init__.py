"""Showing results and agents' text to a person. The text never becomes markup or a control sequence."""
