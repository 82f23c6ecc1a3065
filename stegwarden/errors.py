"""Failures that a user can act on. The command line prints them without a traceback."""


class StegwardenError(Exception):
    """The base of every error that stegwarden raises for its user to read."""


class PolicyError(StegwardenError):
    """A policy cannot be used as written."""


class ModelError(StegwardenError):
    """A trusted model could not be loaded, or gave no answer."""


class StateError(StegwardenError):
    """The state cannot be read or written."""
