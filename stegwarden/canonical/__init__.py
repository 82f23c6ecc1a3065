"""Canonical form: cleaning or pricing all that a reader cannot see, with no model."""
