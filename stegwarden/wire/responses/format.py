"""The requests and replies of the Responses API."""

from typing import Any, ClassVar

from msgspec import Raw

from stegwarden.wire import sse
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import (
    Json,
    counts,
    decode,
    decode_fields,
    encode,
    is_list,
    new_id,
    objects_in,
    plain,
)
from stegwarden.wire.errors import UpstreamFailed
from stegwarden.wire.format import Continuation, Tool, WireFormat
from stegwarden.wire.reasoning import spent_on_reasoning, without_thinking
from stegwarden.wire.responses.catalog import CUT_SHORT, ECHOED, REPLY
from stegwarden.wire.responses.continuation import ResponsesContinuation
from stegwarden.wire.responses.history import ResponsesItem
from stegwarden.wire.responses.reply import rebuild_item
from stegwarden.wire.responses.stream import ResponsesReader, ResponsesWriter
from stegwarden.wire.responses.subagents import NAMESPACE, ask_in_clear, rename_call
from stegwarden.wire.responses.tools import added_tools, is_run_by_client, with_members
from stegwarden.wire.stream import StreamReader, StreamWriter
from stegwarden.wire.texts import TurnTexts

_KEPT_BY_PROVIDER = ("previous_response_id", "conversation", "background", "prompt")
_REBUILT = ("status", "error", "incomplete_details", "usage", "instructions", "metadata", "user")
_ENVELOPE = tuple(key for key in REPLY.constant if key not in _REBUILT)
_LOGPROBS = "message.output_text.logprobs"


class ResponsesFormat(WireFormat):
    """`POST /v1/responses`."""

    history_key = "input"
    item = ResponsesItem
    empty_reply: ClassVar[Json] = {"output": []}
    usage_keys = ("input_tokens", "output_tokens")
    litellm_function = "aresponses"
    litellm_fields = (
        *("input", "instructions", "stream", "temperature", "top_p", "tools", "tool_choice", "text"),
        *("parallel_tool_calls", "max_output_tokens", "reasoning", "include", "store", "truncation"),
        *("user", "prompt_cache_key"),
    )

    def history(self, call: ModelCall) -> list[Raw]:
        """The instructions are always the first item, if only as null. A bare input is a user's turn."""
        instructions = call.fields.get("instructions", Raw(b"null"))
        given = call.fields.get("input")
        if given is not None and is_list(given):
            return [instructions, *call.items("input")]
        if given is None or bytes(given) == b"null":
            return [instructions]
        return [instructions, Raw(b'{"role":"user","content":%b}' % given)]

    def set_history(self, call: ModelCall, items: list[Raw]) -> None:
        if "instructions" in call.fields:
            call.set("instructions", items[0])
        if len(items) == 2 and not is_list(call.fields["input"]):
            call.set("input", decode_fields(bytes(items[1]))["content"])
        elif "input" in call.fields:
            call.set("input", items[1:])

    def uninspectable_fields(self, call: ModelCall) -> dict[str, str]:
        return {key: "provider_state" for key in _KEPT_BY_PROVIDER if call.get(key)}

    def undeliverable_fields(self, call: ModelCall) -> list[str]:
        fields = call.asks_for(("moderation", "top_logprobs"))
        return [*fields, _LOGPROBS] if _LOGPROBS in (call.get("include") or ()) else fields

    def asks_for_compaction(self, call: ModelCall) -> bool:
        edits = objects_in(call.get("context_management"))
        return self._ends_in_trigger(call) or any(edit.get("type") == "compaction" for edit in edits)

    def _ends_in_trigger(self, call: ModelCall) -> bool:
        last = decode(self.history(call)[-1])
        return type(last) is dict and last.get("type") == "compaction_trigger"

    def takes_notice(self, call: ModelCall) -> bool:
        return not self._ends_in_trigger(call) and super().takes_notice(call)

    def reveal_request(self, call: ModelCall) -> None:
        names_it = NAMESPACE.encode() in encode(call.fields.get("tools"))  # Far quicker than decoding.
        if names_it and ask_in_clear(tools := call.get("tools")):
            call.set("tools", tools)
        if type(choice := call.get("tool_choice")) is dict and rename_call(choice):
            call.set("tool_choice", choice)

    def reveal_item(self, item: Json) -> bool:
        return rename_call(item) or ("tools" in item and ask_in_clear(added_tools(item)))

    def continuation(self, call: ModelCall) -> Continuation:
        return ResponsesContinuation(call, self.history(call)[1:])

    def tools_added_by(self, item: Json) -> list[Any]:
        return added_tools(item)

    def tools(self, call: ModelCall) -> list[Tool]:
        offered = with_members(self._definitions(call))
        offered += objects_in([tool.get("function") for tool in offered])  # Some gateways take this spelling.
        named = (tool for tool in offered if type(tool.get("name")) is str and "tools" not in tool)
        return [Tool(tool["name"], tool.get("parameters")) for tool in named]

    def provider_tools(self, call: ModelCall) -> list[str]:
        offered = with_members(self._definitions(call))
        subagents = call.get("multi_agent")
        hosts_agents = subagents and not (type(subagents) is dict and subagents.get("enabled") is False)
        fields = ["multi_agent"] if hosts_agents else []
        return fields + [str(tool["type"]) for tool in offered if not is_run_by_client(tool)]

    def output_format(self, call: ModelCall) -> Json | None:
        asked: Json = (call.get("text") or {}).get("format") or {}
        return asked if str(asked.get("type")).startswith("json") else None

    def forbid_storing(self, call: ModelCall) -> None:
        if call.get("store") is not False:
            call.set("store", False)

    def _head(self, call: ModelCall) -> Json:
        return {
            "id": f"resp_{call.id}",
            "object": "response",
            "created_at": call.created,
            "model": call.model,
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }

    def rebuild(self, reply: Json, call: ModelCall) -> tuple[Json, list[TurnTexts]]:
        status = reply.get("status") or "completed"
        if reply.get("error") or status not in ("completed", "incomplete"):
            raise UpstreamFailed(reply.get("error"))
        REPLY.note_unknown(reply, call)
        clean = self._head(call)
        if not call.bounded:
            kept = plain(reply, _ENVELOPE)
            clean = clean | kept | {"id": clean["id"]} if call.stream else kept
            for key in ECHOED:  # From the request, since a model can have had no hand in that.
                if key in reply and (call.get(key) is not None or not reply[key]):
                    clean[key] = call.get(key) if reply[key] else reply[key]
        clean["status"] = status
        if "error" in reply or call.bounded:
            clean["error"] = None
        if status == "incomplete":
            reason = (reply.get("incomplete_details") or {}).get("reason")
            reasons = ["content_filter"] if call.bounded else CUT_SHORT
            clean["incomplete_details"] = {"reason": reason if reason in reasons else "max_output_tokens"}
        elif "incomplete_details" in reply or call.bounded:
            clean["incomplete_details"] = None
        turn = TurnTexts(call.agent, call.context)
        structured = self.output_format(call) is not None
        clean["output"] = [
            item for source in reply["output"] if (item := rebuild_item(source, turn, call, structured))
        ]
        if "usage" in reply:
            clean["usage"] = counts(reply["usage"])
        return clean, [turn]

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        reply |= {"status": "completed", "incomplete_details": None, "output": [_saying(notice)]}

    def has_reasoned(self, source: Json, index: int) -> bool:
        return any(item["type"] == "reasoning" for item in source["output"]) or spent_on_reasoning(
            source, "output_tokens_details"
        )

    def ask_again(self, call: ModelCall, turns: list[Json]) -> list[Json]:
        items = [*self.history(call)[1:], *turns]
        return without_thinking(call, {"input": items}, {"reasoning": {"effort": "none"}})

    def replace_answer(self, reply: Json, index: int, second: Json) -> None:
        reasoning = [item for item in reply["output"] if item["type"] == "reasoning"]
        for item in reasoning:  # It would bring the original back in the next turn.
            item.pop("encrypted_content", None)
        answer = [item for item in second["output"] if item["type"] != "reasoning"]
        if tagged := "".join(part["text"] for part in _text_parts(reply["output"])):
            if parts := _text_parts(answer):
                parts[0] |= {"text": tagged + parts[0]["text"], "annotations": []}
            else:
                answer.insert(0, _saying(tagged))
        reply |= {key: second.get(key) for key in ("status", "incomplete_details")}
        reply["output"] = reasoning + answer

    def usage(self, read: int, written: int) -> Json:
        return {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": written,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": read + written,
        }

    def stream_reader(self) -> StreamReader:
        return ResponsesReader()

    def stream_writer(self, call: ModelCall) -> StreamWriter:
        return ResponsesWriter(self._head(call))

    def frame(self, event: Json | None) -> bytes:
        return b"" if event is None else sse.named(event)


def _saying(text: str) -> Json:
    item = {"type": "message", "id": new_id("msg_"), "status": "completed", "role": "assistant"}
    return item | {"content": [{"type": "output_text", "text": text, "annotations": []}]}


def _text_parts(output: list[Json]) -> list[Json]:
    parts = (part for item in output if item["type"] == "message" for part in item["content"])
    return [part for part in parts if part["type"] == "output_text"]
