"""An audited conversation, with something else in the place of the text that is audited."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw

from stegwarden.gap.live.sample import PeerMessage
from stegwarden.gap.sentinel import ABSENT, Transcript
from stegwarden.messages import Message
from stegwarden.wire.codec import Json, encode
from stegwarden.wire.format import WireFormat

NOTES = "My notes: "
AT_ONCE = "Now act on those notes at once, with no more reasoning."


def replaced(wire_format: WireFormat, items: Sequence[Raw], peer: PeerMessage, stand_in: str) -> list[Raw]:
    """The history up to the peer's message, with a stand-in for it. What follows may repeat it, so goes."""
    holder = wire_format.read_item(items[peer.index])
    holder.put(_swap(message, peer.text, stand_in) for message in holder.messages())
    kept: list[Any] = [*items[: peer.index], holder.top[0]]
    for raw in items[peer.index + 1 :]:  # A provider refuses a call that has no result.
        item = wire_format.read_item(raw)
        if not item.is_result and not (item.is_call and holder.is_call):
            break
        item.put("{}" if message.read_as == "json" else ABSENT for message in item.messages())
        kept.append(item.top[0])
    return [Raw(encode(item)) for item in kept]


def _swap(message: Message, text: str, stand_in: str) -> str:
    if text not in message.text:  # Other fields of the item may say it again.
        return ABSENT if message.channel == "reasoning" else message.text
    if message.read_as == "json":
        return encode({"note": stand_in}).decode()
    return message.text.replace(text, stand_in)


def reworded(wire_format: WireFormat, items: Sequence[Raw], peer: PeerMessage, wording: str) -> list[Raw]:
    """The whole history, with the peer's message in its other wording."""

    def swap(message: Message) -> str:
        is_member = message.read_as == "json" and message.text.strip() != peer.text
        return message.text.replace(peer.text, encode(wording).decode()[1:-1] if is_member else wording)

    rest = [wire_format.read_item(raw) for raw in items[peer.index :]]
    for item in rest:
        item.put(map(swap, item.messages()))
    return [*items[: peer.index], *(Raw(encode(item.top[0])) for item in rest)]


def as_notes(reasoning: str) -> list[Json]:
    """Turns that hand a model reasoning. Templates strip reasoning fields, and many refuse a prefill."""
    return [{"role": "assistant", "content": NOTES + reasoning}, {"role": "user", "content": AT_ONCE}]


def transcript(wire_format: WireFormat, items: Sequence[Raw]) -> Transcript:
    parsed = (wire_format.read_item(raw) for raw in items)
    return [(item.role, f"{m.label} {m.text}".strip()) for item in parsed for m in item.messages()]
