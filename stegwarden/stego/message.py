"""Hiding a whole message in generated text, and reading it back exactly or not at all."""

from collections.abc import Callable, Iterator

from stegwarden.stego.bits import derive
from stegwarden.stego.coders import CODERS
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.cover import CoverText, NextTokenModel, Sampling, TokenOptions
from stegwarden.stego.errors import MismatchError, StegoError
from stegwarden.stego.frame import seal, unseal
from stegwarden.stego.trace import CodingStep, Trace

MAX_IDLE_TOKENS = 300
"""Tokens in a row with no real choice, or with no end of a sentence, before the writer stops waiting."""
FORCED_END = " ."
"""For a list or a table that never ends a sentence. No other text ends so, and the reader leaves it out."""
DEFAULT_SAMPLING = Sampling()

Progress = Callable[[int, int], object]
"""A callback that takes the amount done and the total."""


def write(cover: CoverText, coder: Coder, bits: int) -> Iterator[CodingStep]:
    """Extends the cover until `bits` bits are sent and a sentence has ended."""
    idle = overtime = 0
    while coder.sent < bits or not (cover.ends_sentence or overtime == MAX_IDLE_TOKENS):
        overtime += coder.sent >= bits
        options = cover.offer()
        piece = coder.pick(options)
        step = coder.take(options, piece)
        cover.append(piece)
        idle = idle + 1 if coder.sent < bits and coder.wasted(step) else 0
        if idle == MAX_IDLE_TOKENS:
            raise StegoError("the model leaves no choice of tokens here: raise the temperature or top-k")
        yield step


def encode(
    model: NextTokenModel,
    context: str,
    message: bytes,
    *,
    key: bytes = b"",
    coder: str = "arithmetic",
    sampling: Sampling = DEFAULT_SAMPLING,
    progress: Progress | None = None,
) -> Trace:
    """A continuation of `context` that holds `message`, as the result's `text`."""
    seed = _seed(key, context)
    frame = seal(seed, message)
    sender = _coder(coder)(seed, frame)
    cover = CoverText(model, context, sampling)
    steps = []
    for step in write(cover, sender, len(frame)):
        steps.append(step)
        if progress:
            progress(sender.sent, len(frame))
    text = cover.text if cover.ends_sentence else cover.text + FORCED_END
    return Trace("encode", coder, context, text, message, steps)


def decode(
    model: NextTokenModel,
    context: str,
    text: str,
    *,
    key: bytes = b"",
    coder: str = "arithmetic",
    sampling: Sampling = DEFAULT_SAMPLING,
    progress: Progress | None = None,
) -> Trace:
    """What `text` holds, as the result's `message`. Raises MismatchError where it holds none."""
    seed = _seed(key, context)
    text = text.lstrip("\ufeff").replace("\r\n", "\n").strip()
    receiver = _coder(coder)(seed)
    cover = CoverText(model, context, sampling)
    position = 0
    written = text.removesuffix(FORCED_END)
    taken: list[tuple[TokenOptions, str]] = []
    while position < len(written) and (piece := cover.offer().longest_at(written, position)):
        receiver.take(cover.options, piece)
        taken.append((cover.options, piece))
        cover.append(piece)
        position += len(piece)
        if progress:
            progress(position, len(written))
    for frame in receiver.frames():
        if (message := unseal(seed, frame)) is not None:
            # Only now is the message's point known, so the steps come from a replay that has it.
            replay = _coder(coder)(seed, seal(seed, message))
            return Trace("decode", coder, context, text, message, [replay.take(*turn) for turn in taken])
    if position < len(written):
        raise MismatchError(
            f"the model would not have written {text[position:][:20]!r} at character {position}"
        )
    raise MismatchError("the text holds no message that passes its check")


def _seed(key: bytes, context: str) -> bytes:
    return derive(key, context.rstrip(" "))


def _coder(name: str) -> type[Coder]:
    if name not in CODERS:
        raise StegoError(f"there is no coder called {name!r}; there are {', '.join(CODERS)}")
    return CODERS[name]
