"""The schema of a policy, and loading one from YAML."""
