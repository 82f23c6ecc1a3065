"""`item_reference` when enforcing. The provider would find the original, so the proxy keeps its own items."""

from msgspec import Raw

from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord, Store
from stegwarden.wire.codec import Json, encode, new_id
from stegwarden.wire.errors import ApiError

_ITEMS = RecordType("item\n", Raw)


def keep_items(store: Store, items: list[Json], owner: str) -> list[NewRecord]:
    """The records that let a later request refer to the items. One whose id is taken is given another."""
    records = []
    for item in items:
        if type(id_ := item.get("id")) is str:
            if _ITEMS.exists(store, f"{owner}\n{id_}"):
                item["id"] = id_ = new_id(id_.partition("_")[0][:8] + "_")
            records.append(_ITEMS.new(f"{owner}\n{id_}", Raw(encode(item)), owner))
    return records


def find_item(store: Store, reference: Json, owner: str) -> Raw:
    if found := _ITEMS.get(store, f"{owner}\n{reference.get('id')}"):
        return found.value
    message = "stegwarden has no item for this `item_reference`, agent and API key. Send the item itself."
    raise ApiError(400, "item_not_found", message)
