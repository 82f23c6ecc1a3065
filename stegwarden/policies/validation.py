"""Checks that several sections of a policy share."""

import re
from urllib.parse import urlsplit

_VARIABLE = re.compile(r"[A-Za-z_]\w{0,63}")


class InvalidSetting(ValueError):
    """Raised by a section about one of its keys, so that the loader can point at that key."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def check_url(key: str, url: str | None) -> None:
    if url is None:
        return
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        whole = False
    if not whole or parts.query or parts.fragment or parts.username or parts.password:
        raise InvalidSetting(key, "expected a base URL with no key in it, such as https://api.openai.com/v1")


def check_variable(key: str, name: str | None) -> None:
    if name is not None and not _VARIABLE.fullmatch(name):  # Not quoted back: it may be the key itself.
        raise InvalidSetting(
            key, "expected the name of an environment variable, such as PLANNER_KEY, not a key"
        )


def check_pattern(key: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise InvalidSetting(key, f"{pattern!r} is not a regular expression: {error}") from None
