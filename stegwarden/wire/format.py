"""The interface between one model API and the rest of the proxy."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol

from msgspec import Raw, Struct

from stegwarden.wire import sse
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, decode, encode, objects_in
from stegwarden.wire.errors import ApiError
from stegwarden.wire.history import HistoryItem
from stegwarden.wire.stream import StreamReader, StreamWriter
from stegwarden.wire.texts import TurnTexts

_NOT_REPLAYED = ("stream", "stream_options", "n", "seed")


class Tool(Struct, frozen=True):
    """A tool that a request offers its model."""

    name: str
    schema: Any = None
    """The JSON Schema of its arguments, if it has one."""


class Continuation(Protocol):
    """A request in an API where the server remembers conversations, so the proxy has to remember them."""

    previous: str | None
    """The id of the reply that the request continues from."""
    stored: bool
    """Whether a later request may continue from this one's reply."""
    items: list[Raw]
    """What the request adds to the conversation."""

    def resume(self, earlier: list[Raw]) -> None:
        """Put the conversation so far into the request, in place of the id that stood for it."""

    def link(self, reply: Json) -> str | None:
        """Note in the reply what it continues from, and return its id if it has one."""

    def rename(self, reply: Json) -> str:
        """Give the reply a new id, and return that."""

    def output(self, reply: Json) -> list[Json]:
        """What the reply adds to the conversation."""


class WireFormat(ABC):
    """Takes one API's requests and replies apart into messages, and puts them together again.

    The defaults follow OpenAI's conventions.
    """

    history_key: ClassVar[str]
    """The request's field that holds the conversation."""
    item: ClassVar[type[HistoryItem]]
    """Finds the text in one item of `history`."""
    empty_reply: ClassVar[Json]
    usage_keys: ClassVar[tuple[str, str]]
    """The names of the input and output token counts."""
    litellm_function: ClassVar[str]
    litellm_fields: ClassVar[tuple[str, ...]]
    """The fields that litellm is given. It takes addresses and keys as arguments too, so no others are."""

    # Requests

    @abstractmethod
    def history(self, call: ModelCall) -> list[Raw]:
        """All that the model will read, an item at a time."""

    @abstractmethod
    def set_history(self, call: ModelCall, items: list[Raw]) -> None: ...

    @abstractmethod
    def uninspectable_fields(self, call: ModelCall) -> dict[str, str]:
        """The fields by which text would pass unseen, each with the reason that it is counted under."""

    def undeliverable_fields(self, call: ModelCall) -> list[str]:
        """The fields that ask for something which a rebuilt reply never holds, such as `logprobs`."""
        return []

    def asks_for_compaction(self, call: ModelCall) -> bool:
        """Whether the provider is to summarise the history, or may do so."""
        return False

    @abstractmethod
    def tools_added_by(self, item: Json) -> list[Any]:
        """The definitions of the tools that one item of the history offers, from there on."""

    @abstractmethod
    def tools(self, call: ModelCall) -> list[Tool]: ...

    @abstractmethod
    def provider_tools(self, call: ModelCall) -> list[str]:
        """The type of each offered tool that the provider runs, whose calls never cross the proxy."""

    def has_provider_tools(self, call: ModelCall) -> bool:
        return bool(self.provider_tools(call))

    def _definitions(self, call: ModelCall) -> list[Json]:
        """Those of all the tools on offer, whether in `tools` or in the history."""
        if call.added_tools is None:
            items = objects_in([decode(raw) for raw in self.history(call)])
            call.added_tools = [encode(tools) for item in items if (tools := self.tools_added_by(item))]
        lists = [call.get("tools"), *map(decode, call.added_tools)]
        return [tool for tools in lists for tool in objects_in(tools)]

    @abstractmethod
    def output_format(self, call: ModelCall) -> Json | None:
        """What the request says of structured output, if it asks for that."""

    @abstractmethod
    def forbid_storing(self, call: ModelCall) -> None:
        """Ask the provider not to keep the original reply, where an agent could fetch it."""

    def must_call_tool(self, call: ModelCall) -> bool:
        choice = call.get("tool_choice") or call.get("function_call")
        return choice == "required" or (
            isinstance(choice, dict)
            and choice.get("type") not in ("auto", "none")
            and b'"mode":"auto"' not in encode(choice)
        )

    def takes_notice(self, call: ModelCall) -> bool:
        """Whether the client could use a notice in place of the reply. If not, it is sent an error."""
        return not self.must_call_tool(call) and self.output_format(call) is None

    def reveal_request(self, call: ModelCall) -> None:
        """Ask for text in the clear where the request's own fields would have the provider encrypt it."""
        return

    def reveal_item(self, item: Json) -> bool:
        """The same for one item of the history, which is changed in place. True if it was."""
        return False

    def continuation(self, call: ModelCall) -> Continuation | None:
        return None

    def key_header(self, key: str, sent: Mapping[str, str]) -> dict[str, str]:
        """The header that carries the provider's key, given the headers that the client sent."""
        return {"Authorization": f"Bearer {key}"}

    def read_item(self, raw: Raw, agent: str = "") -> HistoryItem:
        return self.item(decode(raw), agent)

    def for_replay(self, call: ModelCall, items: list[Raw]) -> ModelCall:
        """A copy of the call that asks for one fresh, unstreamed answer to another history."""
        replay = copy.copy(call)
        replay.fields = {key: value for key, value in call.fields.items() if key not in _NOT_REPLAYED}
        self.set_history(replay, items)
        self.forbid_storing(replay)
        return replay

    def without_stale_reasoning(
        self, call: ModelCall, headers: Mapping[str, str]
    ) -> list[tuple[Json, dict[str, str]]]:
        """Requests to try in turn once signed reasoning has been refused, each with the headers to change."""
        return []

    # Replies

    def read_reply(self, body: bytes, content_type: str) -> Json:
        """A whole reply as the upstream sent it, streamed or not."""
        if content_type != sse.CONTENT_TYPE:
            reply: Json = decode(body)
            return reply
        reader = self.stream_reader()
        reader.feed(body)
        return reader.finish()

    @abstractmethod
    def rebuild(self, reply: Json, call: ModelCall) -> tuple[Json, list[TurnTexts]]:
        """A new reply of known fields only, and its text, a choice at a time."""

    @abstractmethod
    def withhold(self, reply: Json, index: int, notice: str) -> None:
        """Replace one choice with the notice."""

    @abstractmethod
    def usage(self, read: int, written: int) -> Json:
        """A reply's `usage` for these token counts."""

    def token_counts(self, reply: Json) -> tuple[int, int]:
        """The input and output tokens that a reply reports. A count that is missing is 0."""
        usage = reply.get("usage")
        read, written = (usage.get(key) if type(usage) is dict else 0 for key in self.usage_keys)
        return max(read, 0) if type(read) is int else 0, max(written, 0) if type(written) is int else 0

    def error_body(self, error: ApiError) -> Json:
        return error.body()

    # Streams

    @abstractmethod
    def stream_reader(self) -> StreamReader: ...

    @abstractmethod
    def stream_writer(self, call: ModelCall) -> StreamWriter: ...

    @abstractmethod
    def frame(self, event: Json | None) -> bytes:
        """An event as bytes. None is the end of a stream that succeeded."""

    # Generating an answer again from given reasoning

    @abstractmethod
    def has_reasoned(self, source: Json, index: int) -> bool:
        """Whether a choice, as the upstream sent it, shows reasoning that is signed, encrypted or hidden."""

    @abstractmethod
    def ask_again(self, call: ModelCall, turns: list[Json]) -> list[Json]:
        """Requests for one choice that go on from the call's history with `turns`, in the order to try them.

        All but the last ask the model not to think, in ways that some servers refuse.
        """

    @abstractmethod
    def replace_answer(self, reply: Json, index: int, second: Json) -> None:
        """Give a choice in which only reasoning is left the answer of a second reply."""
