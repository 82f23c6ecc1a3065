"""A2A 1.0 and 0.3, as JSON-RPC and as HTTP+JSON. Each end is an agent, and pays for what it says."""

import itertools
import re
from collections.abc import Sequence
from typing import Any

from stegwarden.messages import Message
from stegwarden.wire.codec import Json
from stegwarden.wire.jsonrpc.body import BodyPart, Path, SplitBody, check_envelope, spell
from stegwarden.wire.jsonrpc.protocol import Parties, PeerProtocol, unsupported

CARDS = ("/.well-known/agent-card.json", "/.well-known/agent.json")
_CARD_METHODS = ("GetExtendedAgentCard", "agent/getAuthenticatedExtendedCard")
_METHODS = (
    *("SendMessage", "SendStreamingMessage", "GetTask", "ListTasks", "CancelTask", "SubscribeToTask"),
    *("message/send", "message/stream", "tasks/get", "tasks/cancel", "tasks/resubscribe", *_CARD_METHODS),
)
_ROUTE = re.compile(
    r"POST .*/(?:message:(?:send|stream)|tasks/[^/]+:(?:cancel|subscribe))"
    r"|GET .*/(?:tasks(?:/[^/]+)?|(?P<card>extendedAgentCard|v1/card))"
)
_PUSH = re.compile(r"push_?notification", re.IGNORECASE)
_FILES = ("raw", "url", "file")
_UNDER_WAY = ("working", "submitted")


class A2a(PeerProtocol):
    """One call between two agents. Both ends are charged for what they say."""

    channel = "message"

    def __init__(self) -> None:
        self._wants_card = False
        self._held: dict[str, list[Json]] = {}

    def check(self, verb: str, path: str, query: str, messages: Sequence[Json]) -> None:
        methods = [message.get("method") for message in messages]
        # The server would post these to the client itself, around the proxy.
        if _PUSH.search(path) or any(map(_asks_for_push, messages)):
            raise unsupported("push notifications")
        if (query and verb != "GET") or (messages and verb != "POST"):
            raise unsupported("this route")
        if route := _ROUTE.fullmatch(f"{verb} {path}"):
            self._wants_card = bool(route["card"])
        elif verb == "GET" and path.endswith(CARDS):
            self._wants_card = True
        elif messages and all(method in _METHODS for method in methods):
            for message in messages:
                check_envelope(message)
            self._wants_card = all(method in _CARD_METHODS for method in methods)
        else:
            raise unsupported("this method")

    def sent(self, message: Json, parties: Parties) -> SplitBody:
        return _split(message, parties.client, parties)

    def received(self, message: Json, parties: Parties) -> SplitBody:
        if self._wants_card:  # It is published, like a list of tools, and may be signed.
            return SplitBody(
                message, BodyPart(Message("", agent=parties.client), "inbound"), lambda *_: False
            )
        return _split(message, parties.server, parties)

    def gather(self, event: Json | None) -> list[Json]:
        """An artifact's chunks are held until it is whole. Words cannot be reworded one at a time."""
        update = _update(event) if event else {}
        if event and "artifact" in update:
            key = spell(_either(update["artifact"], "artifactId", "artifact_id"))
            replaced = [] if update.get("append") else self._release(key)
            self._held.setdefault(key, []).append(event)
            return replaced + (self._release(key) if _either(update, "lastChunk", "last_chunk") else [])
        state = str((update.get("status") or {}).get("state"))
        if event and state.lower().endswith(_UNDER_WAY):
            return [event]
        ready = [one for key in list(self._held) for one in self._release(key)]
        return ready if event is None else [*ready, event]

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def _release(self, key: str) -> list[Json]:
        if not (events := self._held.pop(key, None)):
            return []
        whole, *later = map(_update, events)
        artifact = whole["artifact"]
        parts = list(whole["artifact"].get("parts") or ())
        for update in later:
            parts += update["artifact"].get("parts") or ()
            for holder, more in ((artifact, update["artifact"]), (whole, update)):
                metadata = (holder.get("metadata") or {}) | (more.get("metadata") or {})
                holder |= {k: v for k, v in more.items() if k not in ("append", "artifact")}
                holder |= {"metadata": metadata} if metadata else {}
        artifact["parts"] = _joined(parts, always=bool(later))
        return events[:1]


def _split(message: Json, author: str, parties: Parties) -> SplitBody:
    def pick(path: Path, value: Any) -> BodyPart | bool:
        key = str(path[-1]).casefold()
        in_part = len(path) > 2 and isinstance(path[-2], int)
        if key in ("parts", "content") and isinstance(value, list):
            value[:] = _joined(value, always=False)
        elif key == "text" and isinstance(value, str):
            # A task's history quotes the client. Decided as the server's, the words would have two authors.
            if "history" in path and author != parties.client and parties.is_clients(value):
                return BodyPart(Message(value, agent=parties.client), "inbound")
            return BodyPart(Message(value, agent=author), "reply")
        elif in_part and key == "data":
            return BodyPart(Message(spell(value), agent=author, form="json"), "reply")
        elif in_part and key in _FILES:
            parties.media()
        return key != "metadata"

    return SplitBody(message, BodyPart(Message("", agent=author), "reply"), pick)


def _joined(parts: list[Any], always: bool) -> list[Any]:
    """Text that was cut up is made whole. A space at a cut shows that, and canonical form would trim it."""

    def kind(part: Any) -> Json | None:
        return part | {"text": ""} if isinstance(part, dict) and isinstance(part.get("text"), str) else None

    joined: list[Any] = []
    for blank, group in itertools.groupby(parts, kind):
        run = list(group)
        texts = [part["text"] for part in run] if blank else []
        cut = always or any(a[-1:].isspace() or b[:1].isspace() for a, b in itertools.pairwise(texts))
        joined += [blank | {"text": "".join(texts)}] if blank and cut else run
    return joined


def _update(event: Json) -> Json:
    result = event.get("result") or event
    inner = _either(result, "artifactUpdate", "artifact_update", "statusUpdate", "status_update")
    update: Json = inner or result
    return update


def _either(holder: Json, *spellings: str) -> Any:
    return next((holder[key] for key in spellings if key in holder), None)


def _asks_for_push(message: Json) -> bool:
    holders = [message, *(value for key, value in message.items() if key.casefold() == "params")]
    settings = [v for holder in holders for k, v in (holder or {}).items() if k.casefold() == "configuration"]
    asked = any(value and _PUSH.search(key) for one in settings for key, value in (one or {}).items())
    return asked or bool(_PUSH.search(str(message.get("method"))))
