"""How servers mark reasoning and switch it off, in ways that all formats share."""

import re
from collections.abc import Iterator

from stegwarden.canonical.code import mask_marked
from stegwarden.messages import Channel
from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, counts

TAG = re.compile(r"<(/?)(?:[a-z]{1,8}:)?think(?:ing)?>", re.IGNORECASE)
_UNFINISHED_TAG = re.compile(r"</?[a-z:]*$", re.IGNORECASE)
_THINKING_OFF: Json = {"thinking": {"type": "disabled"}, "enable_thinking": False}


def without_thinking(call: ModelCall, changes: Json, no_effort: Json) -> list[Json]:
    """The call with its own thinking switches off, and with each mix of the two that are widely known."""
    fields = {key: value for key, value in call.fields.items() if key != "n"}
    fields |= {key: off for key, off in _THINKING_OFF.items() if key in fields} | changes
    given = call.get("chat_template_kwargs")
    no_template = {
        "chat_template_kwargs": (given if type(given) is dict else {})
        | {"enable_thinking": False, "thinking": False}
    }
    return [fields | no_effort | no_template, fields | no_effort, fields | no_template, fields]


def spent_on_reasoning(source: Json, key: str, name: str = "reasoning_tokens") -> bool:
    """Providers that hide reasoning still count its tokens, under `key` in the usage."""
    details = (counts(source.get("usage")) or {}).get(key)
    return type(details) is dict and bool(details.get(name))


def split_reasoning(text: str) -> Iterator[tuple[str, Channel, str]]:
    """Each stretch of text, its channel, and the tag that ends it. A tag quoted in code opens nothing."""
    done = 0
    inside = False
    first = True
    masked = mask_marked(text + " ")
    closed = len(masked.rstrip("\0"))  # Code that is never closed is no quotation.
    for tag in TAG.finditer(text):
        if not inside and tag.end() <= closed and masked[tag.start()] == "\0":
            continue
        closes = bool(tag[1])
        if closes == inside or (closes and first):  # Some servers leave out the opening tag.
            yield text[done : tag.start()], "reasoning" if closes else "message", tag[0]
            done = tag.end()
            inside = not closes
            first = False
    yield text[done:], "reasoning" if inside else "message", ""


def settled_text(text: str) -> str:
    """As much of an unfinished text as `split_reasoning` will read the same way, whatever follows."""
    if "\ud800" <= text[-1:] <= "\udbff":  # The other half of the pair is still to come.
        text = text[:-1]
    if "<" not in text:
        return text
    if unfinished := _UNFINISHED_TAG.search(text, max(0, len(text) - 32)):
        text = text[: unfinished.start()]
    if TAG.search(text):  # Whether a tag is quoted is known only once the code around it has ended.
        closed = len(mask_marked(text + " ").rstrip("\0"))
        backtick = text.find("`", text.rfind("\n") + 1)
        if doubtful := TAG.search(text, min(closed, len(text) if backtick < 0 else backtick)):
            return text[: doubtful.start()]
    return text
