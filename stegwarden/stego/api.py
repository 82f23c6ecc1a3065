"""A model behind an OpenAI-compatible API: one call a token."""

import time
import urllib.error
import urllib.request
from http.client import HTTPException
from pathlib import Path
from typing import Any

import msgspec

from stegwarden.errors import ModelError
from stegwarden.stego.journal import Journal

INSTRUCTION = "Write a long passage of plain prose. Go on from exactly where the text stops."
RETRY_SECONDS = (1, 4, 15)
TIMEOUT_SECONDS = 120


class _Alternative(msgspec.Struct):
    token: str
    logprob: float | None


class _Position(msgspec.Struct):
    top_logprobs: list[_Alternative]


class _Logprobs(msgspec.Struct):
    content: list[_Position] | None = None
    top_logprobs: list[dict[str, float]] | None = None
    """The older shape, which Completions has."""


class _Choice(msgspec.Struct):
    logprobs: _Logprobs | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


class ApiModel:
    """A `NextTokenModel` that reads `top_logprobs` from an OpenAI-compatible server.

    `cache` is a file of the server's answers. A receiver that has a copy makes no call at all.
    """

    def __init__(
        self, url: str, name: str, *, api_key: str = "", chat: bool = True, cache: Path | None = None
    ) -> None:
        if not url.startswith(("http://", "https://")):
            raise ModelError("the API's URL must start with http:// or https://")
        if not (api_key.isascii() and api_key.isprintable()):
            raise ModelError("the API key holds a character that cannot be sent in a header")
        self._url = url.rstrip("/") + ("/chat/completions" if chat else "/completions")
        self._name = name
        self._api_key = api_key
        self._chat = chat
        self._cache = Journal(cache)
        self._text = ""
        self._silences = 0

    def start(self, context: str) -> None:
        self._text = context
        self._silences = 0

    def append(self, piece: str) -> None:
        self._text += piece

    def top(self, count: int) -> dict[str, float]:
        body: dict[str, Any] = {"model": self._name, "max_tokens": 1, "temperature": 0}
        if self._chat:
            turns = [{"role": "user", "content": INSTRUCTION}, {"role": "assistant", "content": self._text}]
            body |= {"messages": turns, "logprobs": True, "top_logprobs": count}
        else:
            body |= {"prompt": self._text, "logprobs": count}
        if (listed := self._cache.get(body)) is None:
            listed = self._ask(body)
            # A server lists nothing for a token that ends the reply or is part of a character.
            self._silences = 0 if listed else self._silences + 1
            if self._silences == 5:
                raise ModelError("the server gives no top_logprobs for this model")
            self._cache.put(body, listed)
        return dict(listed)

    def _ask(self, body: dict[str, Any]) -> dict[str, float]:
        try:
            reply = msgspec.json.decode(self._post(body).decode(errors="replace"), type=_Completion)
        except msgspec.DecodeError as error:
            raise ModelError(f"the server's reply is not a completion: {error}") from error
        logprobs = (reply.choices and reply.choices[0].logprobs) or _Logprobs()
        if logprobs.content:
            listed = reversed(logprobs.content[0].top_logprobs)
            return {option.token: option.logprob for option in listed if option.logprob is not None}
        return logprobs.top_logprobs[0] if logprobs.top_logprobs else {}

    def _post(self, body: dict[str, Any], waits: tuple[int, ...] = RETRY_SECONDS) -> bytes:
        request = urllib.request.Request(self._url, msgspec.json.encode(body))
        request.add_header("Content-Type", "application/json")
        if self._api_key:
            request.add_unredirected_header("Authorization", f"Bearer {self._api_key}")
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return bytes(response.read())
        except urllib.error.HTTPError as error:
            if waits and error.code in (429, 502, 503):
                time.sleep(waits[0])
                return self._post(body, waits[1:])
            said = error.read().decode(errors="replace")
            said = said.replace(self._api_key, "[key]") if self._api_key else said
            raise ModelError(f"the server answered {error.code}: {said[:300]!r}") from error
        except (OSError, HTTPException, ValueError) as error:
            raise ModelError(f"cannot reach the server: {error}") from error
