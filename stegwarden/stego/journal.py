"""Results kept on disk by the hash of what was asked, one JSON line each. Joining two files merges them."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec


class Journal:
    """A cache in an append-only file, or in memory alone if there is no path."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._entries: dict[str, Any] = {}
        if path is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        for line in path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() if path.exists() else ():
            with suppress(msgspec.DecodeError):  # A run that was killed may have left half a line.
                digest, value = msgspec.json.decode(line, type=tuple[str, Any])
                self._entries[digest] = value

    def get(self, question: object) -> Any:
        return self._entries.get(_digest(question))

    def put(self, question: object, answer: object) -> None:
        digest = _digest(question)
        self._entries[digest] = msgspec.to_builtins(answer)
        if self._path:
            with self._path.open("ab") as file:
                file.write(b"\n" + msgspec.json.encode((digest, answer)))


def _digest(question: object) -> str:
    return hashlib.sha256(msgspec.json.encode(question, order="deterministic")).hexdigest()
