"""The text in one choice of a reply, or one item of a request, and the places that it came from."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Struct

from stegwarden.messages import NOTICE, Channel, Form, Message
from stegwarden.wire.codec import Json, decode, encode, is_token, plain
from stegwarden.wire.errors import TooLarge
from stegwarden.wire.reasoning import TAG, split_reasoning

MAX_TEXTS = 10_000
MAX_CHARS = 2**23
"""In one turn. Inspecting a text can take a hundred times its size in memory."""
_MESSAGE: Channel = "message"
is_opaque = re.compile(r"[A-Za-z0-9+/=_.:-]+").fullmatch


class TextField(Struct):
    """One string in a JSON body, as the messages that it holds."""

    holder: Any
    key: Any
    pieces: list[Message | str]
    """A string is a tag, and is kept as it is."""
    among: list[Json] | None = None
    """The list that the holder leaves if its text is withheld."""

    def on(self, channel: Channel) -> list[Message]:
        return [piece for piece in self.pieces if isinstance(piece, Message) and piece.channel == channel]


class TurnTexts:
    """Collects the text of a turn as messages, and later writes what was decided back in their places."""

    def __init__(self, agent: str, context: str = "") -> None:
        self.agent = agent
        self.context = context
        self.fields: list[TextField] = []
        self.call_ids: list[tuple[Json, str]] = []
        self.call_id_copies: list[tuple[Json, Json]] = []
        """Each object whose `id` must stay that of a call, with that call."""
        self.opaque: list[str] = []
        """Encrypted reasoning and signatures, which may return to their author only."""
        self.uninspected: list[str] = []
        self._objects: list[tuple[Json, str]] = []
        self._cited: list[tuple[Json, str, str]] = []
        self._texts = self._chars = 0

    @property
    def text_form(self) -> Form | None:
        """How its running text is read, where that is not as a reply's."""
        return None

    def _count(self, text: str) -> str:
        self._texts += 1
        self._chars += len(text)
        if self._texts > MAX_TEXTS or self._chars > MAX_CHARS:
            raise TooLarge(f"one turn has over {MAX_TEXTS:,} texts or {MAX_CHARS:,} characters")
        return text

    def add(self, holder: Any, key: Any, channel: Channel, label: str = "", form: Form | None = None) -> None:
        if text := _string(holder[key]):
            form = form or (self.text_form if channel == "reasoning" else None)
            message = Message(self._count(text), channel, self.agent, self.context, label, form)
            self.fields.append(TextField(holder, key, [message]))

    def add_signed(self, holder: Json, key: str, among: list[Json], channel: Channel = "reasoning") -> None:
        if text := _string(holder[key]):
            message = Message(self._count(text), channel, self.agent, form=self.text_form, signed=True)
            self.fields.append(TextField(holder, key, [message], among))

    def add_content(self, holder: Any, key: Any, structured: bool = False) -> None:
        """Text in which reasoning may stand between tags."""
        pieces: list[Message | str] = []
        whole = _string(holder[key])
        tagged = "<" in whole and TAG.search(whole)
        for text, channel, tag in split_reasoning(whole) if tagged else ((whole, _MESSAGE, ""),):
            if text or tag:  # A tag is its author's choice, so a message always carries its charge.
                form: Form | None = (
                    "json" if structured and channel == "message" and text.strip() else self.text_form
                )
                inline = channel == "reasoning"
                message = Message(
                    self._count(text), channel, self.agent, self.context, tag, form, inline=inline
                )
                pieces += message, tag
        if pieces:
            self.fields.append(TextField(holder, key, pieces))

    def add_call(self, holder: Json, key: str, form: Form) -> None:
        """The holder has a tool's `name`, and its arguments under `key`."""
        name = _string(holder["name"])
        if not is_token(name):
            self.add(holder, "name", "tool_call", form="literal")
        message = Message(
            self._count(_string(holder[key])), "tool_call", self.agent, self.context, name, form
        )
        self.fields.append(TextField(holder, key, [message]))

    def add_object(self, holder: Json, key: str, label: str) -> None:
        """Arguments that are sent as an object rather than as its text."""
        holder[key] = encode(holder[key]).decode()
        self.spell(holder, key)
        self.add(holder, key, "tool_call", label)

    def spell(self, holder: Json, key: str) -> None:
        """Hold an object as its text, until `put`."""
        if type(holder[key]) is not str:
            holder[key] = encode(holder[key]).decode()
        self._objects.append((holder, key))

    def keep_opaque(self, blob: str) -> str:
        """Take a sealed value that the reply cannot do without."""
        if not is_opaque(blob):
            raise ValueError("a sealed value holds plain text")
        self.opaque.append(blob)
        return blob

    def add_citations(self, source: Json, holder: Json, key: str) -> None:
        """Citations point into the text under `key`, so they last only while that is unchanged."""
        holder["annotations"] = [self._citation(note) for note in source["annotations"] or ()]
        self._cited.append((holder, key, holder.get(key) or ""))

    def _citation(self, note: Json) -> Json:
        kept = plain(note, ("type", "start_index", "end_index", "index", "file_id", "container_id"))
        if "url_citation" in note:
            kept["url_citation"] = self._citation(note["url_citation"])
        for key in ("url", "title", "filename"):
            if key in note:
                kept[key] = note[key]
                self.add(kept, key, "tool_result")
        return kept

    def messages(self) -> list[Message]:
        return [piece for field in self.fields for piece in field.pieces if isinstance(piece, Message)]

    def reasoning_only(self) -> "TurnTexts":
        """A turn of the reasoning that can be rewritten. Putting it blanks all other text."""
        turn = TurnTexts(self.agent, self.context)
        for field in self.fields:
            pieces: list[Message | str] = [m for m in field.on("reasoning") if not m.signed]
            if len(field.pieces) > 1:  # The text before an opening tag is answer, so that tag is derived.
                closed = [(message, message.label or "</think>") for message in field.on("reasoning")]
                pieces = [piece for message, tag in closed for piece in (tag.replace("/", ""), message, tag)]
            turn.fields.append(TextField(field.holder, field.key, pieces, field.among))
        return turn

    def drop_reasoning(self) -> None:
        """Leave reasoning, and its tags, out of what is decided and put."""
        for field in self.fields:
            if len(field.pieces) == 1:
                field.pieces = [] if field.on("reasoning") else field.pieces
            elif any(piece for piece in field.pieces if isinstance(piece, str)):
                said = field.on("message")
                text = "".join(message.text for message in said).strip()
                form = next((message.form for message in said if message.form), None)
                field.pieces = [Message(text, "message", self.agent, self.context, form=form)]

    def put(self, delivered: Iterable[str | None]) -> bool:
        """Write a text for each of `messages()` where that came from. True if anything changed."""
        changed = False
        delivered = iter(delivered)
        leaving: list[TextField] = []
        for field in self.fields:
            text = ""
            for piece in field.pieces:
                part = piece if isinstance(piece, str) else next(delivered)
                text += NOTICE if part is None else part
            if text != field.holder[field.key]:
                changed = True
                field.holder[field.key] = text
                if field.among is not None:
                    leaving.append(field)
        if leaving:
            gone = {id(field.holder) for field in leaving}
            for among in {id(field.among): field.among for field in leaving if field.among}.values():
                among[:] = (item for item in among if id(item) not in gone)
        for holder, key in self._objects:
            text = holder[key]  # The notice is no JSON, and a provider takes only an object here.
            holder[key] = {"withheld": text} if text == NOTICE else decode(text)
        for holder, key, before in self._cited:
            if (holder.get(key) or "") != before:
                holder["annotations"] = []
        return changed


def _string(value: Any) -> str:
    if value is not None and type(value) is not str:
        raise TypeError(f"expected text, found {type(value).__name__}")
    return value or ""
