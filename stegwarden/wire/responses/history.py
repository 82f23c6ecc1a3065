"""The text in an input item of a Responses request."""

from typing import Any, ClassVar

from stegwarden.messages import Channel
from stegwarden.wire.codec import Json
from stegwarden.wire.history import HistoryItem


class ResponsesItem(HistoryItem):
    """A message, reasoning, a tool call or its output, or the instructions."""

    text_keys: ClassVar[set[str]] = {"content", "text", "refusal", "summary", "output", "input"}
    media_keys: ClassVar[set[str]] = {"image_url", "input_audio", "file_data", "file_id", "file_url"}
    call_id_keys: ClassVar[set[str]] = {"call_id", "id"}

    def _classify(self, fields: Json) -> Channel:
        self._kind = str(fields.get("type") or "")
        self._is_stub = self.role == "reasoning" and not (
            fields.get("encrypted_content") or fields.get("content")
        )
        self.is_reference = self.role == "item_reference" or (not self.role and "id" in fields)
        self.is_result = self.role in ("tool", "function") or self._kind.endswith("_output")
        self.is_call = self._kind.endswith("_call")
        self.is_reply |= self.is_call or self._kind == "reasoning"
        if self.is_result:
            return "tool_result"
        if self.is_call:
            return "tool_call"
        return "reasoning" if self._kind == "reasoning" else "message"

    @property
    def is_unsendable(self) -> bool:
        """It is reasoning that the provider would have to look up, though it was told to keep none."""
        return self._is_stub

    def detach_from_reasoning(self) -> bool:
        """The provider refuses the id of an item whose reasoning is missing."""
        if depends := self.is_reply and self._kind != "reasoning":
            self.top[0].pop("id", None)
        return depends

    def _take_special(self, value: Json, key: str, holder: Any) -> bool:
        if key == "result" and self._kind == "image_generation_call":
            self.uninspected.append("media")
            return True
        return self._take_arguments(value, key)
