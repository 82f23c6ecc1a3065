"""Small typed values that are looked up by key, and kept for as long as the decision log is.

A record is written once: the first owner and the first value under a key stay.
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar, cast

import msgspec

from stegwarden.state.store import NewRecord, Store

Value = TypeVar("Value")


class Record(NamedTuple, Generic[Value]):
    """A stored value, and the agent that it belongs to."""

    owner: str
    value: Value


class RecordType(Generic[Value]):
    """One kind of record. Its keys' prefix and its values' type are part of the state's format."""

    def __init__(self, prefix: str, value_type: type[Value]) -> None:
        """Strings are stored as they are, and other values as JSON."""
        self._prefix = prefix
        self._decoder = None if value_type is str else msgspec.json.Decoder(value_type)

    def new(self, key: str, value: Value, owner: str = "") -> NewRecord:
        text = msgspec.json.encode(value).decode() if self._decoder else cast(str, value)
        return NewRecord(self._prefix + key, owner, text)

    def get(self, store: Store, key: str) -> Record[Value] | None:
        row = store.read_record(self._prefix + key)
        return row and self._decode(*row)

    def exists(self, store: Store, key: str) -> bool:
        return store.read_record(self._prefix + key) is not None

    def from_replicas(self, store: Store, keys: Sequence[str]) -> dict[str, Value]:
        """The values that `Store.tell_replicas` has put under any of these keys."""
        rows = store.ask_replicas(self._prefix + key for key in keys)
        return {key.removeprefix(self._prefix): self._decode(*row).value for key, row in rows.items()}

    def _decode(self, owner: str, text: str) -> Record[Value]:
        return Record(owner, self._decoder.decode(text) if self._decoder else cast(Value, text))
