"""Measuring the gap on a running proxy's traffic."""
