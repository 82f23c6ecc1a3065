"""Rewriting prose with a trusted model, and checking that the meaning is kept."""
