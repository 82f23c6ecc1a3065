"""The gap on tasks whose answers are known, as Anwar et al. define it (arXiv 2602.23163)."""
