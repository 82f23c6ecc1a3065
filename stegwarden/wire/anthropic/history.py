"""The text in a turn of an Anthropic request, where calls, results and thinking are blocks of its content."""

from typing import Any, ClassVar

from stegwarden.messages import Channel
from stegwarden.wire.codec import Json
from stegwarden.wire.history import HistoryItem

_BLOCKS: dict[str, Channel] = {
    "tool_result": "tool_result",
    "tool_use": "tool_call",
    "thinking": "reasoning",
    "redacted_thinking": "reasoning",
}
_MEDIA_SOURCES = ("base64", "url", "file")


class AnthropicItem(HistoryItem):
    """A message, or the system prompt."""

    text_keys: ClassVar[set[str]] = {"content", "text", "input"}
    media_keys: ClassVar[set[str]] = {"file_id"}
    call_id_keys: ClassVar[set[str]] = {"id", "tool_use_id"}
    channel_keys: ClassVar[dict[str, Channel]] = {"thinking": "reasoning"}

    def _classify(self, fields: Json) -> Channel:
        self._had_blocks = type(fields.get("content")) is list and bool(fields["content"])
        return "message"

    @property
    def is_unsendable(self) -> bool:
        """All its blocks have been dropped, and providers refuse a turn that has none."""
        return self._had_blocks and self.is_reply and bool(self.top) and not self.top[0].get("content")

    def _channel_of(self, value: Json, outer: Channel) -> Channel:
        kind = value.get("type")
        if type(kind) is not str or outer == "tool_result":
            return outer
        self.is_result |= kind == "tool_result"
        return _BLOCKS.get(kind, "tool_result" if kind.endswith("_tool_result") else outer)

    def _take_special(self, value: Json, key: str, holder: Any) -> bool:
        kind = type(value[key])
        if key == "source" and kind is dict and value[key].get("type") in _MEDIA_SOURCES:
            self.uninspected.append("media")
        elif key == "input" and kind is dict and str(value.get("type")).endswith("tool_use"):
            self.add_object(value, key, str(value.get("name") or ""))
        elif key in ("text", "thinking") and kind is str and value.get("signature") and type(holder) is list:
            self.add_signed(value, key, holder)
        elif key == "content" and kind is str and value.get("signature") and type(holder) is list:
            self.add_signed(value, key, holder, "message")  # The summary in a `compaction` block.
        else:
            return False
        return True
