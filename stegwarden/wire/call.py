"""One request to a model, in any wire format."""

import time
from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from stegwarden.wire.codec import decode, decode_list, encode_into, hides_nothing, is_token
from stegwarden.wire.errors import safe_name, undeliverable


class ModelCall:
    """A request's fields. Each is decoded only when asked for, since most of a body has been seen before."""

    def __init__(
        self,
        fields: dict[str, Any],
        id_: str,
        agent: str,
        *,
        enforcing: bool = False,
        bounded: bool = False,
        checked_only: bool = False,
    ) -> None:
        self.fields = fields
        """Each is Raw, or has been set."""
        self.agent = agent
        self.enforcing = enforcing
        self.bounded = bounded
        """A `bound` limit may apply, so all of the reply must be charged, constant or computed."""
        self.checked_only = checked_only or bounded
        """What cannot be inspected is left out of the reply."""
        self.id = id_
        self.created = int(time.time())
        self.context = ""
        self.conversation = ""
        """The text of the history that its model did not write. Set only if a rule rewords."""
        self.changed = False
        self.added_tools: Sequence[bytes] | None = None
        """The tools that items of the history add, as JSON arrays. None until the history has been read."""
        self.unknown: set[str] = set()
        """The names of the fields and the kinds of item in the reply that are in no catalog."""
        self.refused_unknown = False
        self.estimated_tokens = 0
        """Of the request. Under a `bound` limit this stands in for the upstream's count."""
        # Read now, since a fault in them must not first show once a reply has been paid for.
        self.stream = self.get("stream") is True
        self._model = self.get("model")
        options = self.get("stream_options") if self.stream else None
        self.usage_apart = type(options) is dict and bool(options.get("include_usage"))

    def get(self, key: str) -> Any:
        value = self.fields.get(key)
        return decode(value) if type(value) is Raw else value

    def items(self, key: str) -> list[Raw]:
        value = self.fields[key]
        return decode_list(value) if type(value) is Raw else list(value)

    def set(self, key: str, value: object) -> None:
        self.fields[key] = value
        self.changed = True

    def asks_for(self, keys: Sequence[str]) -> list[str]:
        """Those of the fields that are set and switched on."""
        if self.fields.keys().isdisjoint(keys):
            return []
        return [key for key in keys if self.get(key)]

    def refuse_unknown(self, place: str, kind: object) -> None:
        """Note an item of an unknown kind. A client would act on it, so it is never just left out."""
        name = f"{place}.{safe_name(kind)}"
        self.unknown.add(name)
        if self.enforcing:
            self.refused_unknown = True
            raise undeliverable(f"`{name}`, which this version of stegwarden does not know")

    def body(self, original: bytes) -> bytes | bytearray:
        """What goes upstream: the original bytes, if they say no more than the fields do."""
        body = bytearray(len(original) + 256)  # Left to grow, a long body is copied many times.
        encode_into(self.fields, body)
        return original if not self.changed and hides_nothing(original, body) else body

    @property
    def model(self) -> str:
        name = self._model
        return name if not self.bounded and isinstance(name, str) and is_token(name) else "stegwarden"
