"""The requests and replies of Anthropic's Messages API."""

from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import Raw

from stegwarden.wire import sse
from stegwarden.wire.anthropic.binding import without_stale_thinking
from stegwarden.wire.anthropic.catalog import REPLY, STOPS
from stegwarden.wire.anthropic.errors import error_body
from stegwarden.wire.anthropic.history import AnthropicItem
from stegwarden.wire.anthropic.reply import THINKING, join_texts, rebuild_blocks, rebuild_stop_details
from stegwarden.wire.anthropic.stream import AnthropicReader, AnthropicWriter
from stegwarden.wire.anthropic.tools import CLIENT_TOOLS, added_tools
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, counts, objects_in, plain
from stegwarden.wire.errors import ApiError, UpstreamFailed, safe_name
from stegwarden.wire.format import Tool, WireFormat
from stegwarden.wire.reasoning import spent_on_reasoning, without_thinking
from stegwarden.wire.stream import StreamReader, StreamWriter
from stegwarden.wire.texts import TurnTexts

_REPORTS = ("context_management", "diagnostics", "input_transformations")


class AnthropicFormat(WireFormat):
    """`POST /v1/messages`."""

    history_key = "messages"
    item = AnthropicItem
    empty_reply: ClassVar[Json] = {"content": []}
    usage_keys = ("input_tokens", "output_tokens")
    litellm_function = "anthropic_messages"
    litellm_fields = (
        *("messages", "system", "stream", "temperature", "top_p", "top_k", "tools", "tool_choice"),
        *("max_tokens", "stop_sequences", "thinking", "output_config", "output_format", "cache_control"),
    )

    def _head(self, call: ModelCall) -> Json:
        return {"id": f"msg_{call.id}", "type": "message", "role": "assistant", "model": call.model}

    def history(self, call: ModelCall) -> list[Raw]:
        """The system prompt is always the first item, if only as null."""
        return [call.fields.get("system", Raw(b"null")), *call.items("messages")]

    def set_history(self, call: ModelCall, items: list[Raw]) -> None:
        if "system" in call.fields:
            call.set("system", items[0])
        call.set("messages", items[1:])

    def uninspectable_fields(self, call: ModelCall) -> dict[str, str]:
        resumes = (call.get("resumption") or {}).get("type", "disabled") != "disabled"
        fields = call.asks_for(["thread"]) + ["resumption"] * resumes
        return dict.fromkeys(fields, "provider_state")

    def asks_for_compaction(self, call: ModelCall) -> bool:
        edits = objects_in((call.get("context_management") or {}).get("edits"))
        return bool(call.get("compaction")) or any(edit["type"].startswith("compact") for edit in edits)

    def takes_notice(self, call: ModelCall) -> bool:
        return not call.get("compaction") and super().takes_notice(call)

    def key_header(self, key: str, sent: Mapping[str, str]) -> dict[str, str]:
        """Servers that speak this format differ on the header, so it is the one that the client chose."""
        if "x-api-key" in sent or "authorization" not in sent:
            return {"x-api-key": key}
        return super().key_header(key, sent)

    def tools_added_by(self, item: Json) -> list[Any]:
        return added_tools(item)

    def tools(self, call: ModelCall) -> list[Tool]:
        named = (tool for tool in self._definitions(call) if type(tool.get("name")) is str)
        return [Tool(tool["name"], tool.get("input_schema")) for tool in named]

    def provider_tools(self, call: ModelCall) -> list[str]:
        kinds = (str(tool.get("type") or "custom") for tool in self._definitions(call))
        fields = [key for key in ("mcp_servers", "container") if call.get(key)]
        return fields + [kind for kind in kinds if not kind.startswith(CLIENT_TOOLS)]

    def output_format(self, call: ModelCall) -> Json | None:
        return (call.get("output_config") or {}).get("format") or call.get("output_format") or None

    def forbid_storing(self, call: ModelCall) -> None:
        """The provider keeps a message only for a `thread`, which is refused."""

    def without_stale_reasoning(
        self, call: ModelCall, headers: Mapping[str, str]
    ) -> list[tuple[Json, dict[str, str]]]:
        return without_stale_thinking(call, headers)

    def rebuild(self, reply: Json, call: ModelCall) -> tuple[Json, list[TurnTexts]]:
        if reply.get("error"):
            raise UpstreamFailed(reply["error"])
        clean = self._head(call)
        if not call.bounded and not call.stream:
            clean |= plain(reply, ("id", "model"))
        REPLY.note_unknown(reply, call)
        stop = reply.get("stop_reason") or "end_turn"
        if stop not in STOPS:  # The reply may have been cut, so it must not look whole.
            call.unknown.add(f"stop_reason.{safe_name(stop)}")
            stop = "max_tokens"
        turn = TurnTexts(call.agent, call.context)
        structured = self.output_format(call) is not None
        clean |= {"content": rebuild_blocks(reply, turn, call, structured), "stop_reason": stop}
        # Which of several sequences was met is a choice that no message pays for.
        asked = call.get("stop_sequences") or []
        met = reply.get("stop_sequence")
        if call.bounded:
            met = asked[0] if len(asked) == 1 else None
        clean["stop_sequence"] = met if stop == "stop_sequence" and met in asked else None
        if not call.bounded:
            clean |= plain(reply, _REPORTS)
            if "stop_details" in reply:
                clean["stop_details"] = rebuild_stop_details(reply["stop_details"] or {}, turn, call) or None
        if not call.checked_only and "container" in reply:
            clean["container"] = plain(reply["container"] or {}, ("id", "expires_at", "skills")) or None
        clean["usage"] = self.usage(0, 0) | (counts(reply.get("usage")) or {})
        return clean, [turn]

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        reply.pop("stop_details", None)
        reply |= {
            "content": [{"type": "text", "text": notice}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
        }

    def has_reasoned(self, source: Json, index: int) -> bool:
        return any(block["type"] in THINKING for block in source["content"]) or spent_on_reasoning(
            source, "output_tokens_details", "thinking_tokens"
        )

    def ask_again(self, call: ModelCall, turns: list[Json]) -> list[Json]:
        history = {"messages": [*call.items("messages"), *turns]}
        return without_thinking(call, history, {"thinking": {"type": "disabled"}})

    def replace_answer(self, reply: Json, index: int, second: Json) -> None:
        # A sealed block would bring the original back in the next turn.
        kept = [
            block
            for block in reply["content"]
            if block["type"] == "text" or (block["type"] == "thinking" and not block["signature"])
        ]
        answer = [block for block in second["content"] if block["type"] not in THINKING]
        reply |= {key: second[key] for key in ("stop_reason", "stop_sequence")}
        reply.pop("stop_details", None)
        reply["content"] = join_texts(kept, cited=False) + answer

    def usage(self, read: int, written: int) -> Json:
        return {"input_tokens": read, "output_tokens": written}

    def error_body(self, error: ApiError) -> Json:
        return error_body(error)

    def stream_reader(self) -> StreamReader:
        return AnthropicReader()

    def stream_writer(self, call: ModelCall) -> StreamWriter:
        return AnthropicWriter(self._head(call))

    def frame(self, event: Json | None) -> bytes:
        return b"" if event is None else sse.named(event)
