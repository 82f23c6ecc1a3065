"""Changing the policy of a running proxy."""
