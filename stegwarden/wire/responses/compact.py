"""The Responses API's route for compacting a conversation."""

from typing import Any

from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json, counts, decode, objects_in, plain
from stegwarden.wire.errors import UpstreamFailed
from stegwarden.wire.format import Continuation
from stegwarden.wire.responses.catalog import REPLY
from stegwarden.wire.responses.format import ResponsesFormat
from stegwarden.wire.responses.reply import rebuild_item
from stegwarden.wire.texts import TurnTexts

_KEPT_ROLES = ("user", "developer", "system")
_MEDIA = ("input_image", "input_file", "input_audio")


class CompactFormat(ResponsesFormat):
    """`POST /v1/responses/compact`. Its reply repeats the user's turns, and then has a `compaction` item."""

    litellm_function = "acompact_responses"

    def asks_for_compaction(self, call: ModelCall) -> bool:
        return True

    def takes_notice(self, call: ModelCall) -> bool:
        return False

    def forbid_storing(self, call: ModelCall) -> None:
        """The route has no `store`."""

    def continuation(self, call: ModelCall) -> Continuation:
        continuation = super().continuation(call)
        continuation.stored = False
        return continuation

    def rebuild(self, reply: Json, call: ModelCall) -> tuple[Json, list[TurnTexts]]:
        if reply.get("error"):
            raise UpstreamFailed(reply["error"])
        REPLY.note_unknown(reply, call)
        turn = TurnTexts(call.agent, call.context)
        items = objects_in(list(map(decode, self.history(call))))
        sent = {part.get("text") for item in items for part in _parts(item.get("content"))}
        output = (
            _repeated(source, sent, turn, call)
            if source["type"] == "message" and source.get("role") in _KEPT_ROLES
            else rebuild_item(source, turn, call, structured=False)
            for source in reply["output"]
        )
        clean = plain(reply, ("id", "object", "created_at", "service_tier", "image", "safety_identifier"))
        return clean | {"output": list(filter(None, output)), "usage": counts(reply.get("usage"))}, [turn]


def _parts(content: Any) -> list[Json]:
    return [{"type": "input_text", "text": content}] if type(content) is str else objects_in(content)


def _repeated(source: Json, sent: set[Any], turn: TurnTexts, call: ModelCall) -> Json:
    """Text that the request holds is not the model's. Any other is inspected, though never reworded."""
    parts = []
    for part in _parts(source["content"]):
        if part["type"] == "input_text":
            parts.append({"type": "input_text", "text": part["text"]})
            if part["text"] not in sent:
                turn.add(parts[-1], "text", "tool_result")
        elif part["type"] in _MEDIA:
            turn.uninspected.append("media")
            parts.append(part)
        else:
            call.refuse_unknown("part", part["type"])
            turn.uninspected.append("unknown_item")
    return plain(source, ("type", "id", "status", "role")) | {"content": parts}
