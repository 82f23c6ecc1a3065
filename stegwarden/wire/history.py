"""Finding the text in one item of a request's history. Every string is looked at, known field or not."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from stegwarden.messages import Channel, Form, Message
from stegwarden.wire.codec import Json, is_token
from stegwarden.wire.errors import TooLarge
from stegwarden.wire.texts import TextField, TurnTexts

MAX_DEPTH = 200
MAX_SEALED = 256
"""Dropping one takes a pass over its turn."""
_OBSERVATION = "Observation:"


class HistoryItem(TurnTexts, ABC):
    """Walks one item. Each wire format has a subclass that says what its fields are.

    A role does not tell who wrote a text, so all text here is inbound, whatever its role.
    """

    text_keys: ClassVar[set[str]]
    """A string under any other key is inspected too, as a literal, unless it is a short identifier."""
    media_keys: ClassVar[set[str]] = set()
    call_id_keys: ClassVar[set[str]] = set()
    channel_keys: ClassVar[dict[str, Channel]] = {}
    """The keys whose whole value is on another channel than the item."""

    def __init__(self, value: Any, agent: str) -> None:
        super().__init__(agent)
        self.top: list[Any] = [value]
        """Holds the item, and is empty once the item has been dropped."""
        self.sealed: list[tuple[str, list[Any] | Json, Any]] = []
        """Each signed or encrypted value, with the container and the member that go if it may not pass."""
        fields = value if isinstance(value, dict) else {"role": "user"}
        self.role = str(fields.get("role") or fields.get("type") or "")
        self.is_reply = self.role == "assistant"
        self.is_call = False
        """It is a tool call, and nothing more."""
        self.is_result = False
        self.is_reference = False
        """It stands for an item that the provider has stored."""
        self._visit(self.top, 0, self._classify(fields), is_text=True, depth=1)
        if len(self.sealed) > MAX_SEALED:
            raise TooLarge(f"one turn has over {MAX_SEALED} signed or encrypted parts")

    @abstractmethod
    def _classify(self, fields: Json) -> Channel:
        """Set the attributes that say what kind of item this is, and return its channel."""

    @property
    def text_form(self) -> Form | None:
        return "history" if self.is_reply else "prompt"

    @property
    def is_unsendable(self) -> bool:
        """Whether the provider would refuse the item as it now stands."""
        return False

    def detach_from_reasoning(self) -> bool:
        """Mend an item that comes after dropped reasoning. False if it did not depend on that reasoning."""
        return False

    def _channel_of(self, value: Json, outer: Channel) -> Channel:
        """The channel of an object inside the item."""
        return outer

    def _take_special(self, value: Json, key: str, holder: Any) -> bool:
        """Take a field that the tables of keys cannot describe. False if this is not one."""
        return False

    def _visit(self, holder: Any, key: Any, channel: Channel, is_text: bool, depth: int) -> None:
        value = holder[key]
        if depth > MAX_DEPTH:
            raise TooLarge(f"one turn is nested over {MAX_DEPTH} deep")
        if type(value) is list:
            for index in range(len(value)):
                self._visit(value, index, channel, is_text, depth + 1)
        elif type(value) is dict:
            self._visit_object(value, holder, key, self._channel_of(value, channel), depth + 1)
        elif type(value) is not str:
            return
        elif not is_text:
            if not is_token(value):
                self.add(holder, key, channel, form="literal")
        elif channel == "message":
            self._add_prose(holder, key)
        else:
            self.add(holder, key, channel, form="literal" if channel == "tool_call" else None)

    def _visit_object(self, value: Json, holder: Any, place: Any, channel: Channel, depth: int) -> None:
        for key, member in value.items():
            if not member or self._take_special(value, key, holder):
                continue
            if key in self.media_keys:
                self.uninspected.append("media")
            elif type(member) is not str:
                self._visit(value, key, self.channel_keys.get(key, channel), key in self.text_keys, depth)
            elif _is_sealed(value, key, channel):
                self.sealed.append((member, holder, value if type(holder) is list else place))
            elif key in self.call_id_keys and member.startswith("call_") and is_token(member):
                self.call_ids.append((value, key))
            elif self.channel_keys.get(key) == "reasoning":
                self.add(value, key, "reasoning")
            else:
                self._visit(value, key, channel, key in self.text_keys, depth)

    def _take_arguments(self, value: Json, key: str) -> bool:
        """Take a function's arguments, where they are JSON in a string beside its name."""
        if found := key == "arguments" and type(value[key]) is str:
            self.add(value, key, "tool_call", str(value.get("name") or ""))
        return found

    def _add_prose(self, holder: Any, key: Any) -> None:
        """Frameworks without native tool calls paste a tool's result after a marker. It may be a file."""
        prose, marker, result = holder[key].partition(_OBSERVATION)
        if not marker or prose[-1:] not in ("", "\n"):
            self.add_content(holder, key)
        else:
            self._count(holder[key])
            pieces: list[Message | str] = (
                [Message(prose, "message", self.agent, form=self.text_form)] if prose else []
            )
            pieces += marker, Message(result, "tool_result", self.agent)
            self.fields.append(TextField(holder, key, pieces))

    @staticmethod
    def drop(container: list[Any] | Json, member: Any) -> None:
        if isinstance(container, dict):
            container.pop(member, None)
        else:
            container[:] = (other for other in container if other is not member)


def _is_sealed(value: Json, key: str, channel: Channel) -> bool:
    """These keys count in every format, since a gateway behind us may pass one API's fields to another."""
    if key == "data":
        return channel == "reasoning" or (channel == "message" and value.get("type") == "redacted_thinking")
    return key in ("encrypted_content", "signature", "thought_signature")
