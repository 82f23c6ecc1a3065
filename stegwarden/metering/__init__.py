"""Measuring messages in bits, and keeping count of the bits that each account has spent."""
