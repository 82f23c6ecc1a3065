"""Wire formats take bodies apart into messages, and put them back. They do no I/O and decide nothing."""

from collections.abc import Mapping

from stegwarden.wire.anthropic import catalog as anthropic
from stegwarden.wire.anthropic.format import AnthropicFormat
from stegwarden.wire.chat import catalog as chat
from stegwarden.wire.chat.format import ChatFormat
from stegwarden.wire.completions import CompletionsFormat
from stegwarden.wire.format import WireFormat
from stegwarden.wire.responses import catalog as responses
from stegwarden.wire.responses.compact import CompactFormat
from stegwarden.wire.responses.format import ResponsesFormat

FORMATS: dict[str, WireFormat] = {
    "/chat/completions": ChatFormat(),
    "/responses": ResponsesFormat(),
    "/responses/compact": CompactFormat(),
    "/messages": AnthropicFormat(),
    "/completions": CompletionsFormat(),
}
COUNT_ROUTES: dict[str, WireFormat] = {
    "/messages/count_tokens": FORMATS["/messages"],
    "/responses/input_tokens": FORMATS["/responses"],
}
"""Routes that take a request in one of the formats, and answer with its size. No model reads it."""
REQUEST_FIELDS = anthropic.REQUEST.known | chat.REQUEST.known | responses.REQUEST.known
PROTOCOL_HEADERS = ("anthropic-version", "anthropic-beta", "openai-beta")
"""The headers that choose a version or a feature of an API, and say nothing of the caller."""


def format_of(path: str) -> WireFormat | None:
    return FORMATS.get(path) or COUNT_ROUTES.get(path)


def key_header(key: str, path: str, sent: Mapping[str, str]) -> dict[str, str]:
    """The header that carries the provider's key. On /models, only the headers tell the API."""
    if path.startswith(("/openai/", "/deployments/")) and "api-key" in sent:  # Azure's own paths.
        return {"api-key": key}
    is_anthropic = path.startswith("/messages") or "anthropic-version" in sent
    return FORMATS["/messages" if is_anthropic else "/chat/completions"].key_header(key, sent)
