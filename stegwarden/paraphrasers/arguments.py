"""Rewording the prose in a tool call's arguments, and nothing else in it."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stegwarden.canonical.form import canonicalize
from stegwarden.paraphrasers.constraints import Constraints
from stegwarden.paraphrasers.rewrite import Paraphraser, Rewrite


class _Slot(msgspec.Struct):
    holder: Any
    key: str | int
    constraints: Constraints


async def reword_arguments(
    paraphraser: Paraphraser, text: str, names: Sequence[str], schemas: Sequence[Any], context: str = ""
) -> Rewrite:
    """The text is canonical JSON. A rewrite that a schema treats unlike its source has failed."""
    try:
        raw = msgspec.Raw
        top = [json.loads(text, parse_int=raw, parse_float=raw, parse_constant=raw)]
        msgspec.json.encode(top)  # A lone surrogate can be read but not written.
        slots = list(_slots(_Slot(top, 0, Constraints.of(schemas)), [name.split(".") for name in names]))
    except (ValueError, RecursionError):  # Frameworks repair broken JSON, so its prose would still arrive.
        return Rewrite(text, text, 0, int(bool(text.strip())))
    sources = [slot.holder[slot.key] for slot in slots]
    prose = {source: canonicalize(source)[0] for source in sources}
    rewrites = await asyncio.gather(*(paraphraser.paraphrase(prose[source], context) for source in sources))
    texts = [canonicalize(rewrite.text)[0] for rewrite in rewrites]
    uses = Counter([*sources, *texts])
    reworded = 0
    failed = 0
    dropped = 0
    exposed = []
    for slot, source, rewrite, new in zip(slots, sources, rewrites, texts, strict=True):
        failed += rewrite.failed
        collides = slot.constraints.unique and new != source and uses[new] > 1
        if rewrite.text != prose[source] and not collides and slot.constraints.treat_alike(source, new):
            reworded = reworded + rewrite.reworded
            dropped = dropped + rewrite.dropped
            slot.holder[slot.key] = new
            exposed.append((slot, rewrite.exposed))
        else:
            failed += rewrite.reworded
    text = msgspec.json.encode(top[0]).decode()
    for slot, left in exposed:
        slot.holder[slot.key] = left
    resisted = max((rewrite.resisted for rewrite in rewrites), default=0.0)
    return Rewrite(text, msgspec.json.encode(top[0]).decode(), reworded, failed, dropped, resisted)


def _slots(slot: _Slot, paths: list[list[str]]) -> Iterator[_Slot]:
    """The strings at the ends of the paths. A list on the way stands for each of its items."""
    value = slot.holder[slot.key]
    constraints = slot.constraints
    if not paths or constraints.lists(value):
        return
    if isinstance(value, str) and [] in paths:
        yield slot
    elif isinstance(value, list):
        items = constraints.of_items()
        for index in range(len(value)):
            yield from _slots(_Slot(value, index, items), paths)
    elif isinstance(value, dict):
        for key in value:
            if inner := [path[1:] for path in paths if path[:1] == [key]]:
                yield from _slots(_Slot(value, key, constraints.of_member(key)), inner)
