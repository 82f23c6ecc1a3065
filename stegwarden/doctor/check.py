"""The outcome of one check."""

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    """One line of the doctor's output: what was checked, and how it went."""

    level: Literal["ok", "warn", "FAIL", "skip"]
    topic: str
    text: str
