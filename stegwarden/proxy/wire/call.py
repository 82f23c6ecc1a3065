"""One request for a completion, and what every wire format needs to read it."""

import os
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

import msgspec
from msgspec import Raw

Json = dict[str, Any]
_FITS_FLOAT = re.compile(r"-?[0.]{0,20}+(?:\d\.?){0,17}+0{0,20}+(?:[eE][-+]?0*+(?:2[0-4]\d|1?\d?\d)?)?")


def _number(spelling: str) -> float | Raw:
    """One that a float would round, or cannot hold, stays as it was written."""
    return float(spelling) if _FITS_FLOAT.fullmatch(spelling) else Raw(spelling)


encode = msgspec.json.Encoder().encode
_encode_into = msgspec.json.Encoder().encode_into
decode = msgspec.json.Decoder(float_hook=_number).decode
decode_list = msgspec.json.Decoder(list[Raw]).decode
decode_fields: Callable[[bytes], Json] = msgspec.json.Decoder(dict[str, Raw]).decode
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
"""What taking apart JSON of the wrong shape raises."""

TOKEN_IDS = "a prompt of token ids or embeddings"

is_token = re.compile(r"[A-Za-z0-9_.:/@+=-]{0,128}").fullmatch
_NEEDLESS_ESCAPE = re.compile(rb"\\u00[2-7]")
_THINKING_OFF: Json = {"thinking": {"type": "disabled"}, "enable_thinking": False}


class Refusal(Exception):
    """An error for the agent. Frameworks paste these into prompts, so the text is never a model's."""

    def __init__(self, status: int, code: str, message: str, *, retry: bool | None = False) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry = retry
        self.headers: dict[str, str] = {}

    def body(self) -> Json:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": None, "code": self.code}}


class TooLarge(ValueError):
    """A body is past a limit, which the text names."""


class UpstreamFailed(Exception):
    """The upstream reported an error inside a reply that began well."""


class Call:
    """A request's fields stay undecoded until they are asked for: most of a body is history, seen before."""

    def __init__(
        self,
        fields: dict[str, Any],
        id_: str,
        agent: str,
        *,
        bounded: bool = False,
        checked_only: bool = False,
    ) -> None:
        self.fields = fields
        """Each is Raw, or has been set."""
        self.agent = agent
        self.bounded = bounded
        """A `bound` limit may apply, so all of the reply must be charged, constant or computed."""
        self.checked_only = checked_only or bounded
        """What cannot be inspected is left out of the reply."""
        self.id = id_
        self.created = int(time.time())
        self.context = ""
        self.changed = False
        # Read now, since a fault in them must not first show once a reply has been paid for.
        self.stream = self.get("stream") is True
        self._model = self.get("model")
        options = self.get("stream_options") if self.stream else None
        self.usage_apart = type(options) is dict and bool(options.get("include_usage"))

    def get(self, key: str, *, as_sent: bool = False) -> Any:
        value = self.fields.get(key)
        value = decode(value) if type(value) is Raw else value
        return _with_parameters(value) if key == "tools" and not as_sent else value

    def items(self, key: str) -> list[Raw]:
        value = self.fields[key]
        return decode_list(value) if type(value) is Raw else list(value)

    def set(self, key: str, value: object) -> None:
        self.fields[key] = value
        self.changed = True

    def body(self, original: bytes) -> bytes | bytearray:
        """What goes upstream: the original bytes, if they say no more than the fields do."""
        body = bytearray(len(original) + 256)  # Left to grow, a long body is copied many times.
        _encode_into(self.fields, body)
        return original if not self.changed and hides_nothing(original, body) else body

    @property
    def must_call(self) -> bool:
        choice = self.get("tool_choice") or self.get("function_call")
        return choice == "required" or (
            isinstance(choice, dict)
            and choice.get("type") not in ("auto", "none")
            and '"mode":"auto"' not in encode(choice).decode()
        )

    @property
    def model(self) -> str:
        name = self._model
        return name if not self.bounded and isinstance(name, str) and is_token(name) else "stegwarden"


def _with_parameters(tools: Any) -> Any:
    """Readers find a tool's schema under `parameters`, whatever its wire format calls that."""
    if type(tools) is not list:
        return tools
    return [
        tool | {"parameters": tool["input_schema"]} if type(tool) is dict and "input_schema" in tool else tool
        for tool in tools
    ]


def is_list(value: Raw | list[Raw]) -> bool:
    return isinstance(value, list) or memoryview(value)[0] == ord("[")


def without_thinking(call: Call, changes: Json, no_effort: Json) -> list[Json]:
    """The call with its own thinking switches off, and with each mix of the two that are widely known."""
    fields = {key: value for key, value in call.fields.items() if key != "n"}
    fields |= {key: off for key, off in _THINKING_OFF.items() if key in fields} | changes
    given = call.get("chat_template_kwargs")
    no_template = {
        "chat_template_kwargs": (given if type(given) is dict else {})
        | {"enable_thinking": False, "thinking": False}
    }
    return [fields | no_effort | no_template, fields | no_effort, fields | no_template, fields]


def spent_on_reasoning(source: Json, key: str, name: str = "reasoning_tokens") -> bool:
    """Providers that hide reasoning still count its tokens, under `key` in the usage."""
    details = (counts(source.get("usage")) or {}).get(key)
    return type(details) is dict and bool(details.get(name))


def new_id(prefix: str) -> str:
    return prefix + os.urandom(12).hex()


def plain(source: Json, keys: Iterable[str]) -> Json:
    """Those of the keys whose values hold no text: numbers, identifiers, and containers of them."""
    return {key: source[key] for key in keys if key in source and _is_plain(source[key])}


def _is_plain(value: Any) -> bool:
    if type(value) is str:
        return bool(is_token(value))
    if type(value) is dict:
        return all(is_token(key) and _is_plain(item) for key, item in value.items())
    return type(value) not in (list, Raw) or not value


def counts(usage: Any) -> Json | None:
    if type(usage) is not dict:
        return None
    return {
        key: counts(value) if type(value) is dict else value
        for key, value in usage.items()
        if type(value) not in (str, list, Raw) and key.isascii() and key.isidentifier()
    }


def hides_nothing(original: bytes | Raw, rewritten: bytes | bytearray) -> bool:
    """Given two spellings of one value, whether the original has no duplicate key and no odd escape."""
    original = bytes(original)
    if original == rewritten:
        return True
    return original.count(b'"') == rewritten.count(b'"') and not _NEEDLESS_ESCAPE.search(original)
