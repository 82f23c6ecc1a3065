"""The fields by which a Responses request continues from an earlier reply."""

from msgspec import Raw

from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json


class ResponsesContinuation:
    """The `Continuation` that `previous_response_id` and `store` describe."""

    def __init__(self, call: ModelCall, items: list[Raw]) -> None:
        self._call = call
        self.items = items
        self.previous: str | None = call.get("previous_response_id") or None
        self.stored = call.get("store") is not False

    def resume(self, earlier: list[Raw]) -> None:
        self._call.set("input", earlier + self.items)
        del self._call.fields["previous_response_id"]

    def link(self, reply: Json) -> str | None:
        if self.previous:
            reply["previous_response_id"] = self.previous
        id_ = reply.get("id")
        return id_ if type(id_) is str else None

    def rename(self, reply: Json) -> str:
        reply["id"] = id_ = f"resp_{self._call.id}"
        return id_

    def output(self, reply: Json) -> list[Json]:
        items: list[Json] = reply["output"]
        return items
