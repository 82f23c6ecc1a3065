"""Enforce mode: an agent receives only what the pipeline has decided."""
