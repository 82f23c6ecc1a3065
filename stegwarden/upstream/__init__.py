"""Calling the model provider behind the proxy."""
