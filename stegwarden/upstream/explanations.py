"""The parts of an upstream's error message that a client needs in order to recover.

A message may quote the model, so it is never passed on whole. Its opening is kept if that is a known
sentence, whose gaps hold only numbers and names that the request itself has. A server that quotes a model
says so first, so the quotation is never the opening.
"""

import re
from collections.abc import Callable

from stegwarden.wire import REQUEST_FIELDS

_SENTENCES = (
    # An overflow
    "prompt is too long: {n} tokens > {n} maximum",
    r"input length and `max_tokens` exceed context limit: {n} \+ {n} > {n}",
    "{n} > {n}, which is the maximum allowed number of output tokens",
    r"max_tokens is too large: {n}\. This model supports at most {n} completion tokens",
    r"This model's maximum context length is {n} tokens"
    r"(?:[.,] (?:However|however),? "
    r"(?:your messages resulted in|you requested|your request has) {n} (?:input )?tokens"
    r"(?: \({n} in the messages, {n} in the completion\))?)?",
    r"Input tokens exceed the configured limit of {n} tokens(?:\. Your messages resulted in {n} tokens)?",
    r"request \({n} tokens\) exceeds the available context size \({n} tokens\)",
    r"The input token count \({n}\) exceeds the maximum number of tokens allowed \({n}\)",
    # A parameter
    r"(?:Unsupported|Unknown|Missing required) parameter: '?{name}'?"
    r"(?: is not supported with this model(?:\. Use '{name}' instead)?)?",
    "(?:Unsupported value:|Invalid (?:value|type) for|Invalid) '{name}'",
    "Invalid schema for (?:function|response_format) '{name}'",
    "Unrecognized request (?:argument|arguments) supplied: {name}",
    '[`"]{name}[`"] is not supported for this model',
    r"Unexpected value\(s\) `{name}`(?:, `{name}`){0,8} for the `anthropic-beta` header",
    "Extra inputs are not permitted|Field required",
    "Input should be (?:less|greater) than (?:or equal to )?{n}",
    "This model does not support the effort parameter|adaptive thinking is not supported on this model",
    # The history
    r"Invalid `?signature`? in `?thinking`? block(?:\. The block is bound to a different conversation)?",
    "Invalid `data` in `redacted_thinking` block",
    "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified",
    "`tool_use` ids were found without `tool_result` blocks immediately after",
    "unexpected `tool_use_id` found in `tool_result` blocks|No tool (?:output|call) found for function call",
    "image exceeds {n} MB maximum|Could not process image|A maximum of {n} PDF pages may be provided",
    "At least one of the image dimensions exceed max allowed size(?: for many-image requests)?: {n} pixels",
)
_NAME = r"[A-Za-z_][\w-]{0,63}(?:\.[\w-]{1,64}|\[\d{1,6}\]){0,12}"
_SENTENCE = "|".join(_SENTENCES).replace("{n}", r"\d{1,9}").replace("{name}", _NAME)
_GATEWAY = r"(?:[\w.]{1,40}(?:Error|Exception)(?::| -) ){0,4}"
_OPENING = re.compile(rf"{_GATEWAY}((?:{_NAME}: ){{0,2}}(?:{_SENTENCE})|{_NAME}(?=: ))", re.ASCII)
_WAIT = re.compile(r"Rate limit .{0,300}?(Please try again in \d{1,4}(?:\.\d{1,3})?m?s)")
_WORD = re.compile(r"[\w-]+")
_OUR_WORDS = {*_WORD.findall(" ".join(_SENTENCES)), *REQUEST_FIELDS}
is_name = re.compile(_NAME, re.ASCII).fullmatch

WasSent = Callable[[str], bool]
"""Whether the request has this word, as a key or a whole value."""


def opening_of(message: str, was_sent: WasSent) -> str:
    """The start of the message, as far as it is known. Empty if it is not."""
    found = _OPENING.match(message) or _WAIT.match(message)
    return found[1] if found and (found.re is _WAIT or has_known_words(found[1], was_sent)) else ""


def has_known_words(text: str, was_sent: WasSent) -> bool:
    words = _WORD.findall(text)
    return all((word.isdigit() and len(word) < 10) or word in _OUR_WORDS or was_sent(word) for word in words)
