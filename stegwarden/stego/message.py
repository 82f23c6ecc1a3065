"""Hiding a whole message in generated text, and reading it back exactly or not at all."""

from collections.abc import Callable, Iterator

from stegwarden.stego.bits import derive
from stegwarden.stego.coders import CODERS
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.draft import Draft, Menu, Model, Sampling
from stegwarden.stego.errors import MismatchError, StegoError
from stegwarden.stego.frame import seal, unseal
from stegwarden.stego.trace import Step, Trace

PATIENCE = 300
"""Tokens in a row with no real choice, or with no end of a sentence, before the writer stops waiting."""
FORCED_END = " ."
"""For a list or a table that never ends a sentence. No other text ends so, and the reader leaves it out."""
DEFAULT_SAMPLING = Sampling()

Progress = Callable[[int, int], object]
"""Is told how much is done, and of how much."""


def write(draft: Draft, coder: Coder, bits: int) -> Iterator[Step]:
    """Extends the draft until `bits` bits are sent and a sentence has ended."""
    idle = overtime = 0
    while coder.sent < bits or not (draft.ends_sentence or overtime == PATIENCE):
        overtime += coder.sent >= bits
        menu = draft.offer()
        piece = coder.pick(menu)
        step = coder.take(menu, piece)
        draft.append(piece)
        idle = idle + 1 if coder.sent < bits and coder.wasted(step) else 0
        if idle == PATIENCE:
            raise StegoError("the model leaves no choice of tokens here: raise the temperature or top-k")
        yield step


def encode(
    model: Model,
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
    draft = Draft(model, context, sampling)
    steps = []
    for step in write(draft, sender, len(frame)):
        steps.append(step)
        if progress:
            progress(sender.sent, len(frame))
    text = draft.text if draft.ends_sentence else draft.text + FORCED_END
    return Trace("encode", coder, context, text, message, steps)


def decode(
    model: Model,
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
    draft = Draft(model, context, sampling)
    position = 0
    written = text.removesuffix(FORCED_END)
    taken: list[tuple[Menu, str]] = []
    while position < len(written) and (piece := draft.offer().longest_at(written, position)):
        receiver.take(draft.menu, piece)
        taken.append((draft.menu, piece))
        draft.append(piece)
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
