"""Keys come from the environment, and go nowhere but into a request's headers."""

import os

from stegwarden.errors import PolicyError

UPSTREAM_KEY = "STEGWARDEN_UPSTREAM_KEY"


def read_key(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not key:
        # A key pasted where its variable's name belongs must not be printed.
        name = variable if variable.isupper() or len(variable) < 20 else f"{variable[:4]}..."
        raise PolicyError(f"the policy reads a key from the environment variable {name}, which is not set")
    if not (key.isascii() and key.isprintable()):
        raise PolicyError(f"the key in {variable} holds characters that cannot go in a header")
    return key
