"""The token that a change through the admin port needs."""

import os
import secrets
from pathlib import Path

from stegwarden.errors import StateError
from stegwarden.policies.keys import read_key

VARIABLE = "STEGWARDEN_ADMIN_TOKEN"
FILE = "admin.token"


def admin_token(folder: Path | None) -> str:
    """The one in the environment, or else the one in the state's folder, which is made on first use.

    With no folder there is nowhere to leave it for the operator, so it is one that nobody knows.
    """
    if os.environ.get(VARIABLE):
        return read_key(VARIABLE)
    token = secrets.token_urlsafe(32)
    if folder is None:
        return token
    path = folder / FILE
    try:
        path.touch(mode=0o600)
        path.chmod(0o600)
        if kept := path.read_text(encoding="utf-8-sig").strip():
            return kept
        path.write_text(f"{token}\n", encoding="utf-8")
    except (OSError, ValueError) as error:
        raise StateError(f"cannot use {path}: {type(error).__name__}. Delete it, or set {VARIABLE}") from None
    return token
