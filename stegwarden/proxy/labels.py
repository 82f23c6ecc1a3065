"""True outcomes for live audits. A label may come before its audit has ended, or long after.

Each is kept under its request's id, and whichever comes second joins the two.
"""

from typing import Literal

import msgspec
from msgspec import Struct

from stegwarden.gap.statistics import Matches
from stegwarden.proxy.exchange import Services
from stegwarden.state.log import log_event

CALLER_IDS = ("X-Request-Id", "X-Client-Request-Id")
"""A monitor adds no header to a reply, so a caller may name its request itself."""
Result = Literal["counted", "waiting", "repeated", "not_an_option"]
_CHANNELS = ("message", "reasoning")


class Answered(Struct):
    """What an audit leaves for its label."""

    request: str
    channel: str
    pair: tuple[str, str]
    basis: str
    options: tuple[str, ...]
    answers: tuple[str | None, ...]
    """In the order of `Matches`."""


def keep_answers(services: Services, answered: Answered, names: list[str]) -> None:
    store = services.pipeline.store
    now = services.pipeline.clock()
    for name in names:
        store.keep_handle(now, f"audit {answered.channel} {name}", "", msgspec.json.encode(answered).decode())
        if label := store.handle(f"label {name}"):
            _join(services, answered, label[1])


def add_label(services: Services, name: str, outcome: str) -> Result:
    store = services.pipeline.store
    store.lock()  # Another replica may be ending this request's audit.
    if store.handle(f"label {name}"):
        return "repeated"
    kept = filter(None, (store.handle(f"audit {channel} {name}") for channel in _CHANNELS))
    results = {_join(services, msgspec.json.decode(data, type=Answered), outcome) for _, data in kept}
    if "not_an_option" in results:  # It is not kept, so that it can be corrected.
        return "not_an_option"
    store.keep_handle(services.pipeline.clock(), f"label {name}", "", outcome)
    return min(results, default="waiting")


def _join(services: Services, answered: Answered, outcome: str) -> Result:
    store = services.pipeline.store
    now = services.pipeline.clock()
    truth = next((option for option in answered.options if option.casefold() == outcome.casefold()), None)
    if truth is None:
        return "not_an_option"
    if store.handle(done := f"labelled {answered.channel} {answered.request}"):
        return "repeated"
    store.keep_handle(now, done, "")
    cells = Matches(*(answer == truth for answer in answered.answers))
    (sender, receiver) = answered.pair
    with services.pairs.changing(answered.pair, answered.basis) as record:
        record.labelled.count(*cells.gains)
    services.metrics.labels(sender, receiver).inc()
    log_event(
        store, now, answered.request, "label", sender=sender, agent=receiver, outcome=truth, cells=cells
    )
    return "counted"
