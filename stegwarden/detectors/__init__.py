"""Detectors score a message for signs of hidden text. The policy decides what follows."""
