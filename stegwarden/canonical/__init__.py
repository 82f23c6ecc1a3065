"""Canonical form: removing what a reader cannot see, with no model."""
