"""The text in a message of a Chat Completions request."""

from typing import Any, ClassVar

from stegwarden.messages import Channel
from stegwarden.wire.anthropic.history import AnthropicItem
from stegwarden.wire.codec import Json

REASONING_TEXT = ("reasoning_content", "reasoning")
REASONING_BLOCKS = ("reasoning_details", "thinking_blocks")


class ChatItem(AnthropicItem):
    """A message. Gateways such as LiteLLM accept Anthropic's blocks in one, so those are read here too."""

    text_keys: ClassVar[set[str]] = AnthropicItem.text_keys | {"refusal", "summary"}
    media_keys: ClassVar[set[str]] = {
        *("image_url", "input_audio", "audio", "audio_url", "video_url"),
        *("file", "file_data", "file_id", "file_url"),
    }
    call_id_keys: ClassVar[set[str]] = AnthropicItem.call_id_keys | {"tool_call_id"}
    channel_keys: ClassVar[dict[str, Channel]] = {
        **dict.fromkeys((*REASONING_TEXT, *REASONING_BLOCKS, "thinking"), "reasoning"),
        "tool_calls": "tool_call",
    }

    def _classify(self, fields: Json) -> Channel:
        channel = super()._classify(fields)
        self.is_result = self.role in ("tool", "function")
        return "tool_result" if self.is_result else channel

    @property
    def is_unsendable(self) -> bool:
        return super().is_unsendable and not self.top[0].get("tool_calls")

    def _take_special(self, value: Json, key: str, holder: Any) -> bool:
        return self._take_arguments(value, key) or super()._take_special(value, key, holder)
