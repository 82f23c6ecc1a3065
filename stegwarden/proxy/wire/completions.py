"""Legacy completions: a prompt in, and its continuation out."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Raw

from stegwarden.proxy.wire.call import (
    TOKEN_IDS,
    Call,
    Json,
    Refusal,
    decode,
    decode_fields,
    is_list,
    spent_on_reasoning,
)
from stegwarden.proxy.wire.chat import Chat
from stegwarden.proxy.wire.turn import Turn


class Completions(Chat):
    """Its envelope, usage, errors and frames are those of Chat Completions."""

    history_key = "prompt"

    def __init__(self) -> None:
        self.empty_reply: Json = {"choices": [{"text": ""}]}

    def _head(self, call: Call) -> Json:
        return super()._head(call) | {"id": f"cmpl-{call.id}", "object": "text_completion"}

    def history(self, call: Call) -> list[Raw]:
        """The suffix is always the first item, if only as null."""
        texts = [call.fields.get("suffix", Raw(b"null")), *_prompts(call)]
        return [Raw(b'{"type":"prompt","text":%b}' % text) for text in texts]

    def set_history(self, call: Call, items: list[Raw]) -> None:
        items = [decode_fields(bytes(item))["text"] for item in items]
        if "suffix" in call.fields:
            call.set("suffix", items[0])
        call.set("prompt", items[1:] if is_list(call.fields["prompt"]) else items[1])

    def open_routes(self, call: Call) -> list[str]:
        in_text = all(memoryview(prompt)[0] in b'"n' for prompt in _prompts(call))
        return [] if in_text and not call.get("prompt_embeds") else [TOKEN_IDS]

    def provider_tools(self, call: Call) -> bool:
        return False

    def assemble(self, events: Iterable[Any]) -> Json:
        reply = super().assemble(map(_as_chat, events))
        return reply | {"choices": [one | {"text": one["message"].get("text")} for one in reply["choices"]]}

    def _choice(self, source: Json, turn: Turn, call: Call, structured: bool) -> Json:
        choice = {"text": source["text"] or ""}
        turn.add_content(choice, "text", structured)
        return choice

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        reply["choices"][index] = {"index": index, "text": notice, "finish_reason": "stop"}

    def has_reasoned(self, source: Json, index: int) -> bool:
        return spent_on_reasoning(source, "completion_tokens_details")

    def ask_again(self, call: Call, turns: list[Json]) -> list[Json]:
        """A prompt has no roles, so the notes go in it as a thought that is already closed."""
        prompt, *others = map(decode, _prompts(call))
        if others:
            raise Refusal(400, "unsupported_by_policy", "Under this policy, send one prompt in a request.")
        prompt = prompt or ""
        opening = "" if prompt.rstrip().endswith("<think>") else "<think>\n"
        notes = turns[0]["content"] if turns else ""
        fields = {key: value for key, value in call.fields.items() if key not in ("n", "best_of", "echo")}
        return [fields | {"prompt": f"{prompt}{opening}{notes}\n</think>\n\n"}]

    def graft(self, reply: Json, index: int, second: Json) -> None:
        choice = second["choices"][0]
        reply["choices"][index] = choice | {
            "index": index,
            "text": reply["choices"][index]["text"] + choice["text"],
        }

    def opening(self, call: Call) -> Iterator[Json]:
        while True:
            yield self._head(call) | {"choices": [{"index": 0, "text": "", "finish_reason": None}]}

    def events(self, reply: Json, call: Call) -> Iterator[Json]:
        head = self._head(call)
        usage = {"usage": reply["usage"]} if reply.get("usage") else {}
        apart = call.usage_apart
        for choice in reply["choices"]:
            yield (
                head | {"choices": [choice]} | (usage if not apart and choice is reply["choices"][-1] else {})
            )
        if usage and apart:
            yield head | {"choices": []} | usage


def _prompts(call: Call) -> list[Raw]:
    return call.items("prompt") if is_list(call.fields["prompt"]) else [call.fields["prompt"]]


def _as_chat(event: Json) -> Json:
    for part in event.get("choices") or ():
        part["delta"] = {"text": part.get("text")}
    return event
