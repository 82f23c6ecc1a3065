"""`item_reference` when enforcing. The provider would find the original, so the proxy keeps its own items."""

from msgspec import Raw

from stegwarden.state.records import RecordType
from stegwarden.state.store import NewRecord, Store
from stegwarden.wire.codec import Json, encode
from stegwarden.wire.errors import ApiError

_ITEMS = RecordType("item\n", Raw)


def make_ids_unique(store: Store, items: list[Json], owner: str, request: str) -> None:
    """Some servers give every reply's items the same ids. An item whose id is taken is given another."""
    for index, item in enumerate(items):
        if type(id_ := item.get("id")) is str and _ITEMS.exists(store, f"{owner}\n{id_}"):
            item["id"] = f"{id_.partition('_')[0][:8]}_{request}{index:x}"


def keep_items(items: list[Json], owner: str) -> list[NewRecord]:
    """The records that let a later request refer to the items."""
    named = (item for item in items if type(item.get("id")) is str)
    return [_ITEMS.new(f"{owner}\n{item['id']}", Raw(encode(item)), owner) for item in named]


def find_item(store: Store, reference: Json, owner: str) -> Raw:
    if found := _ITEMS.get(store, f"{owner}\n{reference.get('id')}"):
        return found.value
    message = "stegwarden has no item for this `item_reference`, agent and API key. Send the item itself."
    raise ApiError(400, "item_not_found", message)
