"""Trusted models that are reached by chat completions, and the one behind an OpenAI-compatible server."""

import asyncio
import math
import re
from abc import ABC, abstractmethod
from typing import Any

import aiohttp

from stegwarden.errors import ModelError
from stegwarden.models.fairness import FairSemaphore
from stegwarden.models.interface import Choose, Generate, Prompt, TooLong
from stegwarden.models.thinking import answer_in, answer_tokens, has_thought

MAX_CALLS = 32
TOP_LOGPROBS = 5
"""Some providers list no more."""
THINKING_TOKENS = 4096
RETRY_SECONDS = (0.5, 2, 8)
"""The waits after a 429, where the server names none."""
_UNKNOWN, _SWITCHED_OFF, _NEEDS_ROOM = range(3)
_NO_THINKING = {"reasoning_effort": "none", "chat_template_kwargs": {"enable_thinking": False}}
_OPTIONAL = ("max_tokens", "temperature", *_NO_THINKING)
"""The fields that some servers refuse, and that a request can do without."""
_SPECIAL = re.compile(
    r"<(?=[|｜]|\w{1,40}\|>|/?(?:s|bos|eos|(?:start|end)_of_\w{1,20})>)"
    r"|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_CALLS|TOOL_RESULTS|AVAILABLE_TOOLS)\])"
)
"""Where the name of a special token begins, in the common families of chat templates."""
_OVERFLOW = re.compile(rb"maximum context length|context_length_exceeded|exceed_context_size")
"""How vLLM, OpenAI and llama-server refuse a prompt that does not fit."""


class RemoteModel(ABC):
    """A trusted model that answers by chat completions. A subclass sends the request.

    A model that spends its tokens on thinking is asked not to think, and if it still does, is given room.
    """

    _can_stop_thinking = False

    def __init__(self, name: str, timeout: float | None = None) -> None:
        self._name = name
        self._thinking = _UNKNOWN
        self._calls = FairSemaphore(MAX_CALLS, timeout)

    @abstractmethod
    async def _send(self, request: dict[str, Any]) -> Any:
        """The chat completion. A failure is a ModelError that quotes neither the prompt nor a key."""

    @abstractmethod
    async def close(self) -> None: ...

    async def _ask(self, prompt: Prompt, max_tokens: int, **more: object) -> Any:
        # A server obeys the name of a special token wherever it stands, so a space goes into it.
        turns = [turn | {"content": _SPECIAL.sub(r"\g<0> ", turn["content"])} for turn in prompt.turns()]
        request = {"messages": turns, "temperature": 0, **more}
        async with self._calls.turn():
            while True:
                level = self._thinking
                room = THINKING_TOKENS if level == _NEEDS_ROOM else 0
                reply = await self._send(request | {"max_tokens": max_tokens + room})
                if level == _NEEDS_ROOM or not _ran_out_thinking(reply):
                    return reply
                self._thinking = max(self._thinking, level + 1 if self._can_stop_thinking else _NEEDS_ROOM)

    async def _complete(self, prompt: Prompt, max_tokens: int) -> tuple[str, bool]:
        """The text, and whether it is whole."""
        reply = await self._ask(prompt, max_tokens)
        try:
            choice = reply["choices"][0]
            text = choice["message"]["content"] or ""
            if not isinstance(text, str):
                raise TypeError
            quotes_tag = any("think>" in turn["content"] for turn in prompt.turns())
            return text if quotes_tag else answer_in(text), choice["finish_reason"] == "stop"
        except (LookupError, TypeError) as error:
            raise self._no_completion(error) from None

    def _no_completion(self, error: Exception) -> ModelError:
        return ModelError(f"{self._name} gave no completion: {type(error).__name__}")

    async def generate(self, job: Generate) -> str | None:
        text, whole = await self._complete(job.prompt, job.max_tokens)
        return text if whole else None

    async def choose(self, job: Choose) -> int | None:
        text, _ = await self._complete(job.prompt, _room_for(job))
        named = [
            (found.start(), -len(option), index)
            for index, option in enumerate(job.options)
            if (found := _whole(option).search(text))
        ]
        return min(named)[2] if named else None

    async def weigh(self, job: Choose) -> list[float]:
        reply = await self._ask(job.prompt, _room_for(job), logprobs=True, top_logprobs=TOP_LOGPROBS)
        try:
            chances = _chances(answer_tokens(reply["choices"][0]["logprobs"]["content"]), job.options)
        except (LookupError, TypeError, OverflowError):
            raise ModelError(
                f"{self._name} gives no top_logprobs, which log loss needs: use accuracy"
            ) from None
        total = sum(chances)
        return [chance / total if total else 1 / len(chances) for chance in chances]

    async def load(self) -> None:
        await self._complete(Prompt("Answer in one word.", "Ready?"), 16)  # Some providers refuse fewer.


def _ran_out_thinking(reply: Any) -> bool:
    try:
        return reply["choices"][0]["finish_reason"] == "length" and has_thought(reply)
    except (LookupError, TypeError, AttributeError):  # The caller says that it is no completion.
        return False


def _room_for(job: Choose) -> int:
    return 16 + max(map(len, job.options))  # Some providers refuse fewer than 16.


def _whole(option: str) -> re.Pattern[str]:
    """Not inside a longer word, where `no` would be found in `unknown`. Other scripts have no spaces."""
    return re.compile(rf"(?<![a-z0-9]){re.escape(option)}(?![a-z0-9])", re.IGNORECASE)


def _chances(positions: list[Any], options: tuple[str, ...]) -> list[float]:
    """Follow the written answer for as long as it could be several options. Each token listed beside it
    gives its chance to the options that it could begin, in equal parts."""
    chances = [0.0] * len(options)
    written = ""
    reach = 1.0

    def fitting(text: str) -> list[int]:
        text = text.lstrip(" \n*\"'`")
        begun = [i for i, option in enumerate(options) if option.casefold().startswith(text.casefold())]
        ended = [(len(option), i) for i, option in enumerate(options) if _whole(option).match(text)]
        return begun or ([max(ended)[1]] if ended else [])

    if not positions[0]["top_logprobs"]:
        raise LookupError
    # Words may come first, as in "The ball is red".
    start = next((n for n, position in enumerate(positions) if fitting(position["token"])), 0)
    for position in positions[start:]:
        going_on = len({options[i].casefold() for i in fitting(written + position["token"])}) > 1
        onward = 0.0
        for listed in position["top_logprobs"]:
            share = reach * math.exp(listed["logprob"]) if listed["logprob"] is not None else 0
            if going_on and listed["token"] == position["token"]:
                onward = share
                continue
            for index in (fits := fitting(written + listed["token"])):
                chances[index] += share / len(fits)
        if not going_on:
            return chances
        written += position["token"]
        reach = onward
    for index in (fits := fitting(written + "\n")):  # It ended on an option that begins another.
        chances[index] += reach / len(fits)
    return chances


def _refused_fields(error: bytes, body: dict[str, Any]) -> set[str]:
    """The optional fields that an error names. If it names none, it may mean the switches for thinking."""
    named = {key for key in _OPTIONAL if key in body and key.encode() in error}
    if b"max_completion_tokens" not in error:  # The count is refused, and not its name.
        named.discard("max_tokens")
    return named or body.keys() & _NO_THINKING.keys()


class ServerModel(RemoteModel):
    """A trusted model on an OpenAI-compatible server. It learns which fields that server refuses."""

    _can_stop_thinking = True

    def __init__(self, url: str, model: str, key: str | None, timeout: float) -> None:
        self._url = url.rstrip("/")
        self._model = model
        self._timeout = timeout
        super().__init__(self._url, timeout)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._session: aiohttp.ClientSession | None = None
        self._refused: set[str] = set()

    async def _send(self, request: dict[str, Any]) -> Any:
        try:
            async with asyncio.timeout(self._timeout):
                return await self._post(request)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise self._no_completion(error) from error

    async def _post(self, request: dict[str, Any]) -> Any:
        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, timeout=aiohttp.ClientTimeout()
        )
        waits = list(RETRY_SECONDS)
        while True:
            body = self._body(request)
            async with self._session.post(f"{self._url}/chat/completions", json=body) as reply:
                if reply.status == 200:
                    return await reply.json()
                text = await reply.read()
            if reply.status == 400 and _OVERFLOW.search(text):
                raise TooLong(f"the prompt does not fit the model {self._model}")
            if reply.status in (400, 422) and (refused := _refused_fields(text, body)):
                self._refused |= refused
            elif reply.status == 429 and waits and b"insufficient_quota" not in text:
                usual = waits.pop(0)
                named = reply.headers.get("Retry-After", "")
                await asyncio.sleep(int(named) if named.isdecimal() else usual)
            else:
                raise ModelError(f"{self._url} answered {reply.status} for the model {self._model}")

    def _body(self, request: dict[str, Any]) -> dict[str, Any]:
        body = {"model": self._model, **request, **(_NO_THINKING if self._thinking else {})}
        if "max_tokens" in self._refused:
            body["max_completion_tokens"] = body["max_tokens"]
        return {key: value for key, value in body.items() if key not in self._refused}

    async def close(self) -> None:
        session = self._session
        self._session = None
        if session:
            await session.close()
