"""Finding the text in an item of a request's history. Every string is looked at, known field or not."""

from typing import Any

from stegwarden.messages import Channel, Message
from stegwarden.proxy.wire.call import Json, TooLarge, is_token
from stegwarden.proxy.wire.turn import Field, Turn

MAX_DEPTH = 200
MAX_SEALED = 256
"""Dropping one takes a pass over its turn."""
_TEXT = {"content", "text", "refusal", "summary", "output", "input"}
_REASONING = {"reasoning", "reasoning_content", "reasoning_details", "thinking", "thinking_blocks"}
_OPAQUE = {"encrypted_content", "signature", "thought_signature", "data"}
_MEDIA = {
    "image_url",
    "input_audio",
    "audio",
    "audio_url",
    "video_url",
    "file",
    "file_data",
    "file_id",
    "file_url",
}
_CALL_IDS = {"call_id", "tool_call_id", "tool_use_id", "id"}
_BLOCKS: dict[str, Channel] = {
    "tool_result": "tool_result",
    "tool_use": "tool_call",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
}
"""Anthropic's blocks, which stand among the text of a turn."""
_OBSERVATION = "Observation:"
_PROMPT_TAIL = 80


class Item(Turn):
    """A role does not tell the author, so all text here is inbound, whatever its role."""

    def __init__(self, value: Any, agent: str) -> None:
        super().__init__(agent)
        self.top: list[Any] = [value]
        """Holds the item, and is empty once the item has been dropped."""
        self.sealed: list[tuple[str, list[Any] | Json, Any]] = []
        """Each opaque value, with the container and the member that go if it may not pass."""
        fields = value if isinstance(value, dict) else {"role": "user"}
        self.kind = str(fields.get("type") or "")
        role = self.role = str(fields.get("role") or self.kind)
        self.is_reference = role == "item_reference" or (not role and "id" in fields)
        self.is_hollow = role == "reasoning" and not (
            fields.get("encrypted_content") or fields.get("content")
        )
        """Reasoning that the provider would have to look up, though it was told to keep none."""
        self.is_result = role in ("tool", "function") or self.kind.endswith("_output")
        self.is_reply = role == "assistant" or self.kind == "reasoning" or self.kind.endswith("_call")
        channel: Channel = "message"
        if self.is_result:
            channel = "tool_result"
        elif self.kind == "reasoning":
            channel = "reasoning"
        elif self.kind.endswith("_call"):
            channel = "tool_call"
        self._has_blocks = type(fields.get("content")) is list and bool(fields["content"])
        self._visit(self.top, 0, channel, prose=True, depth=1)
        if len(self.sealed) > MAX_SEALED:
            raise TooLarge(f"one turn has over {MAX_SEALED} signed or encrypted parts")

    @property
    def is_emptied(self) -> bool:
        """All its blocks have been dropped, and providers refuse a turn that has none."""
        if not (self._has_blocks and self.top and self.role == "assistant"):
            return False
        return not self.top[0].get("content") and not self.top[0].get("tool_calls")

    def _visit(self, holder: Any, key: Any, channel: Channel, prose: bool, depth: int) -> None:
        value = holder[key]
        if depth > MAX_DEPTH:
            raise TooLarge(f"one turn is nested over {MAX_DEPTH} deep")
        if type(value) is list:
            for index in range(len(value)):
                self._visit(value, index, channel, prose, depth + 1)
        elif type(value) is dict:
            self._visit_object(value, holder, key, channel, depth + 1)
        elif type(value) is not str:
            return
        elif not prose:
            if not is_token(value):
                self.add(holder, key, channel, form="literal")
        elif self.kind == "prompt":
            self._add_prompt(holder, key)
        elif channel == "message":
            self._add_prose(holder, key)
        else:
            self.add(holder, key, channel, form="literal" if channel == "tool_call" else None)

    def _visit_object(self, value: Json, holder: Any, place: Any, channel: Channel, depth: int) -> None:
        kind = value.get("type")
        if type(kind) is str and channel != "tool_result":
            channel = _BLOCKS.get(kind, "tool_result" if kind.endswith("_tool_result") else channel)
            self.is_result |= kind == "tool_result"
        for key, member in value.items():
            if not member:
                continue
            if (
                key in _MEDIA
                or (key == "result" and self.kind == "image_generation_call")
                or (
                    key == "source"
                    and type(member) is dict
                    and member.get("type") in ("base64", "url", "file")
                )
            ):
                self.uninspected.append("media")
            elif type(member) is dict and key == "input" and str(kind).endswith("tool_use"):
                self.add_object(value, key, str(value.get("name") or ""))
            elif type(member) is not str:
                inner: Channel = "reasoning" if key in _REASONING else channel
                self._visit(value, key, "tool_call" if key == "tool_calls" else inner, key in _TEXT, depth)
            elif key in _OPAQUE and (channel == "reasoning" or key != "data"):
                self.sealed.append((member, holder, value if type(holder) is list else place))
            elif key == "arguments":
                self.add(value, key, "tool_call", str(value.get("name") or ""))
            elif key in ("text", "thinking") and value.get("signature") and type(holder) is list:
                self.add_signed(value, key, holder)
            elif key in _CALL_IDS and member.startswith("call_") and is_token(member):
                self.call_ids.append((value, key))
            elif key in _REASONING:
                self.add(value, key, "reasoning")
            else:
                self._visit(value, key, channel, key in _TEXT, depth)

    def _add_prompt(self, holder: Any, key: Any) -> None:
        """The model goes on from the last character, so an indent or a blank line there is kept."""
        whole = holder[key]
        known = len(self.fields)
        holder[key] = whole.rstrip(" \t\n")
        self._add_prose(holder, key)
        if len(self.fields) > known:
            self.fields[-1].pieces.append(whole[len(holder[key]) :][:_PROMPT_TAIL])
        holder[key] = whole

    def _add_prose(self, holder: Any, key: Any) -> None:
        """Frameworks without native tool calls paste a tool's result after a marker. It may be a file."""
        prose, marker, result = holder[key].partition(_OBSERVATION)
        if not marker or prose[-1:] not in ("", "\n"):
            self.add_content(holder, key)
        else:
            self._count(holder[key])
            pieces: list[Message | str] = [Message(prose, "message", self.agent)] if prose else []
            pieces += marker, Message(result, "tool_result", self.agent)
            self.fields.append(Field(holder, key, pieces))

    @staticmethod
    def drop(container: list[Any] | Json, member: Any) -> None:
        if isinstance(container, dict):
            container.pop(member, None)
        else:
            container[:] = (other for other in container if other is not member)
