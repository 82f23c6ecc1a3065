"""The requests and replies of Chat Completions."""

from typing import Any, ClassVar

from msgspec import Raw

from stegwarden.wire.anthropic.tools import added_tools
from stegwarden.wire.call import ModelCall
from stegwarden.wire.chat.catalog import CHOICE, FINISHES, REPLY, REQUEST
from stegwarden.wire.chat.history import REASONING_BLOCKS, REASONING_TEXT, ChatItem
from stegwarden.wire.chat.reply import rebuild_message, thought_signature
from stegwarden.wire.chat.stream import ChatReader, ChatWriter, frame
from stegwarden.wire.codec import Json, counts, objects_in, plain
from stegwarden.wire.errors import UpstreamFailed, safe_name
from stegwarden.wire.format import Tool, WireFormat
from stegwarden.wire.history import HistoryItem
from stegwarden.wire.reasoning import spent_on_reasoning, without_thinking
from stegwarden.wire.stream import StreamReader, StreamWriter
from stegwarden.wire.texts import TurnTexts

_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
SAMPLING_FIELDS = (
    *("stream", "stream_options", "temperature", "top_p", "max_tokens", "n", "stop", "seed", "user"),
    *("presence_penalty", "frequency_penalty", "logit_bias", "logprobs"),
)


class ChatFormat(WireFormat):
    """`POST /v1/chat/completions`."""

    history_key = "messages"
    item: ClassVar[type[HistoryItem]] = ChatItem
    empty_reply: ClassVar[Json] = {"choices": [{"message": {}}]}
    usage_keys = ("prompt_tokens", "completion_tokens")
    litellm_function = "acompletion"
    litellm_fields: ClassVar[tuple[str, ...]] = (
        *SAMPLING_FIELDS,
        *("messages", "tools", "tool_choice", "parallel_tool_calls", "functions", "function_call"),
        *("response_format", "top_k", "max_completion_tokens", "top_logprobs", "reasoning_effort"),
        *("thinking", "verbosity", "prompt_cache_key"),
    )

    def _head(self, call: ModelCall) -> Json:
        return {
            "id": f"chatcmpl-{call.id}",
            "object": "chat.completion",
            "created": call.created,
            "model": call.model,
        }

    def history(self, call: ModelCall) -> list[Raw]:
        return call.items("messages")

    def set_history(self, call: ModelCall, items: list[Raw]) -> None:
        call.set("messages", items)

    def uninspectable_fields(self, call: ModelCall) -> dict[str, str]:
        return {"audio": "audio"} if call.get("audio") or "audio" in (call.get("modalities") or ()) else {}

    def undeliverable_fields(self, call: ModelCall) -> list[str]:
        wants_images = call.checked_only and "image" in (call.get("modalities") or ())
        return call.asks_for(REQUEST.refused) + ["modalities"] * wants_images

    def tools_added_by(self, item: Json) -> list[Any]:
        """Some servers take `tools` in a system message, and gateways take Anthropic's blocks."""
        return objects_in(item.get("tools")) + added_tools(item)

    def tools(self, call: ModelCall) -> list[Tool]:
        offered = self._definitions(call) + objects_in(call.get("functions"))
        specs = objects_in([tool.get("function") or tool.get("custom") or tool for tool in offered])
        return [Tool(spec["name"], spec.get("parameters")) for spec in specs if type(spec.get("name")) is str]

    def provider_tools(self, call: ModelCall) -> list[str]:
        kinds = (str(tool.get("type", "function")) for tool in self._definitions(call))
        fields = ["web_search_options"] if call.get("web_search_options") is not None else []
        return fields + [kind for kind in kinds if kind not in ("function", "custom")]

    def output_format(self, call: ModelCall) -> Json | None:
        asked = call.get("response_format") or {}
        return (asked.get("json_schema") or {}) if str(asked.get("type")).startswith("json") else None

    def forbid_storing(self, call: ModelCall) -> None:
        if call.get("store"):
            call.set("store", False)

    def rebuild(self, reply: Json, call: ModelCall) -> tuple[Json, list[TurnTexts]]:
        if reply.get("error") or not reply["choices"]:
            raise UpstreamFailed(reply.get("error"))
        clean = self._head(call) if call.bounded or call.stream else plain(reply, _ENVELOPE)
        if "metadata" in reply and not call.bounded:
            clean["metadata"] = call.get("metadata")
        REPLY.note_unknown(reply, call)
        structured = self.output_format(call) is not None
        turns = []
        choices = []
        for index, choice in enumerate(reply["choices"]):
            finish = choice.get("finish_reason")
            if finish == "error":
                raise UpstreamFailed(choice.get("error"))
            turns.append(TurnTexts(call.agent, call.context))
            choices.append(self._choice(choice, turns[-1], call, structured))
            choices[-1]["index"] = index
            if "logprobs" in choice and not call.bounded:
                choices[-1]["logprobs"] = None
            CHOICE.note_unknown(choice, call)
            if finish not in FINISHES:  # The reply may have been cut, so it must not look whole.
                call.unknown.add(f"finish_reason.{safe_name(finish)}")
            choices[-1]["finish_reason"] = FINISHES.get(finish, "length")
        clean["choices"] = choices
        if "usage" in reply:
            clean["usage"] = counts(reply["usage"])
        return clean, turns

    def _choice(self, source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json:
        return {"index": 0, "message": rebuild_message(source["message"], turn, call, structured)}

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        message = {"role": "assistant", "content": notice}
        reply["choices"][index] = {"index": index, "message": message, "finish_reason": "stop"}

    def has_reasoned(self, source: Json, index: int) -> bool:
        message = source["choices"][index]["message"]
        return (
            any(message.get(key) for key in REASONING_BLOCKS)
            or any(map(thought_signature, message.get("tool_calls") or ()))
            or spent_on_reasoning(source, "completion_tokens_details")
        )

    def ask_again(self, call: ModelCall, turns: list[Json]) -> list[Json]:
        no_effort: Json = {"reasoning_effort": "none"}
        if "reasoning" in call.fields:  # OpenRouter's spelling.
            no_effort = {"reasoning": {"effort": "none"}}
        return without_thinking(call, {"messages": [*self.history(call), *turns]}, no_effort)

    def replace_answer(self, reply: Json, index: int, second: Json) -> None:
        first = reply["choices"][index]["message"]
        choice = second["choices"][0]
        message = choice["message"]
        for key in (*REASONING_TEXT, *REASONING_BLOCKS):
            message.pop(key, None)
        message |= {key: first[key] for key in REASONING_TEXT if key in first}
        for key in REASONING_BLOCKS:  # A sealed block would bring the original back in the next turn.
            if blocks := [b for b in first.get(key, ()) if "signature" not in b and "data" not in b]:
                message[key] = blocks
        if first["content"]:
            message["content"] = first["content"] + (message["content"] or "")
            message.pop("annotations", None)
        reply["choices"][index] = choice | {"index": index}

    def usage(self, read: int, written: int) -> Json:
        return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}

    def stream_reader(self) -> StreamReader:
        return ChatReader()

    def stream_writer(self, call: ModelCall) -> StreamWriter:
        return ChatWriter(self._head(call), call.usage_apart, keeps_order=call.bounded)

    def frame(self, event: Json | None) -> bytes:
        return frame(event)
