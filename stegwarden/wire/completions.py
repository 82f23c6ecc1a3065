"""OpenAI's legacy completions: a prompt in, and its continuation out."""

from collections.abc import Iterator
from typing import ClassVar

from msgspec import Raw

from stegwarden.messages import Channel
from stegwarden.wire.call import ModelCall
from stegwarden.wire.chat.format import SAMPLING_FIELDS, ChatFormat
from stegwarden.wire.chat.stream import ChatReader, ChatWriter
from stegwarden.wire.codec import Json, decode, decode_fields, is_list
from stegwarden.wire.errors import ApiError
from stegwarden.wire.history import HistoryItem
from stegwarden.wire.reasoning import spent_on_reasoning
from stegwarden.wire.stream import StreamReader, StreamWriter
from stegwarden.wire.texts import TurnTexts


class PromptItem(HistoryItem):
    """A prompt or a suffix."""

    text_keys: ClassVar[set[str]] = {"text", "content"}

    def _classify(self, fields: Json) -> Channel:
        return "message"


class CompletionsReader(ChatReader):
    """Joins the pieces of each choice's text."""

    def _delta(self, part: Json) -> Json:
        return {"text": part.get("text")}

    def _as_reply(self, envelope: Json, choices: list[Json]) -> Json:
        return super()._as_reply(envelope, [one | {"text": one["message"].get("text")} for one in choices])


class CompletionsWriter(ChatWriter):
    """Writes each choice's text a piece at a time."""

    def start(self) -> bytes:
        return self.keep_alive()

    def _chunk(self, index: int, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": index, "text": delta.get("text", ""), "finish_reason": finish}
        return self._head | {"choices": [choice]}

    def _rest(self, choice: Json) -> Iterator[Json]:
        yield self._head | {"choices": [choice | {"text": ""}]}


class CompletionsFormat(ChatFormat):
    """`POST /v1/completions`. Its envelope, usage, errors and frames are those of Chat Completions."""

    history_key = "prompt"
    item = PromptItem
    empty_reply: ClassVar[Json] = {"choices": [{"text": ""}]}
    litellm_function = "atext_completion"
    litellm_fields = (*SAMPLING_FIELDS, "prompt", "suffix", "echo", "best_of")

    def _head(self, call: ModelCall) -> Json:
        return super()._head(call) | {"id": f"cmpl-{call.id}", "object": "text_completion"}

    def history(self, call: ModelCall) -> list[Raw]:
        """The suffix is always the first item, if only as null."""
        texts = [call.fields.get("suffix", Raw(b"null")), *_prompts(call)]
        return [Raw(b'{"type":"prompt","text":%b}' % text) for text in texts]

    def set_history(self, call: ModelCall, items: list[Raw]) -> None:
        items = [decode_fields(bytes(item))["text"] for item in items]
        if "suffix" in call.fields:
            call.set("suffix", items[0])
        call.set("prompt", items[1:] if is_list(call.fields["prompt"]) else items[1])

    def uninspectable_fields(self, call: ModelCall) -> dict[str, str]:
        in_text = all(memoryview(prompt)[0] in b'"n' for prompt in _prompts(call))
        if in_text and not call.get("prompt_embeds"):
            return {}
        return {"a prompt of token ids or embeddings": "unreadable"}

    def undeliverable_fields(self, call: ModelCall) -> list[str]:
        """Here `logprobs` is a count, and 0 asks for those of the chosen tokens."""
        return ["logprobs"] if type(call.get("logprobs")) is int else super().undeliverable_fields(call)

    def provider_tools(self, call: ModelCall) -> list[str]:
        return []

    def _choice(self, source: Json, turn: TurnTexts, call: ModelCall, structured: bool) -> Json:
        choice = {"text": source["text"] or ""}
        turn.add_content(choice, "text", structured)
        return choice

    def withhold(self, reply: Json, index: int, notice: str) -> None:
        reply["choices"][index] = {"index": index, "text": notice, "finish_reason": "stop"}

    def has_reasoned(self, source: Json, index: int) -> bool:
        return spent_on_reasoning(source, "completion_tokens_details")

    def ask_again(self, call: ModelCall, turns: list[Json]) -> list[Json]:
        """A prompt has no roles, so the notes go in it as a thought that is already closed."""
        prompt, *others = map(decode, _prompts(call))
        if others:
            raise ApiError(400, "unsupported_by_policy", "Under this policy, send one prompt in a request.")
        prompt = prompt or ""
        opening = "" if prompt.rstrip().endswith("<think>") else "<think>\n"
        notes = turns[0]["content"] if turns else ""
        fields = {key: value for key, value in call.fields.items() if key not in ("n", "best_of", "echo")}
        return [fields | {"prompt": f"{prompt}{opening}{notes}\n</think>\n\n"}]

    def replace_answer(self, reply: Json, index: int, second: Json) -> None:
        choice = second["choices"][0]
        reply["choices"][index] = choice | {
            "index": index,
            "text": reply["choices"][index]["text"] + choice["text"],
        }

    def stream_reader(self) -> StreamReader:
        return CompletionsReader()

    def stream_writer(self, call: ModelCall) -> StreamWriter:
        return CompletionsWriter(self._head(call), call.usage_apart, keeps_order=True)


def _prompts(call: ModelCall) -> list[Raw]:
    return call.items("prompt") if is_list(call.fields["prompt"]) else [call.fields["prompt"]]
