"""How each field of an API's objects is treated when enforcing. Each format has a `catalog` of these.

A test holds the catalogs to the types in the providers' SDKs, so that a change in an API fails it.
"""

from stegwarden.wire.call import ModelCall
from stegwarden.wire.codec import Json
from stegwarden.wire.errors import safe_name


class Fields:
    """The known fields of one kind of object. Each argument holds names, with spaces between them."""

    def __init__(
        self, name: str, *, inspected: str = "", opaque: str = "", constant: str = "", refused: str = ""
    ) -> None:
        self.name = name
        self.inspected = tuple(inspected.split())
        """Its text goes through the pipeline."""
        self.opaque = tuple(opaque.split())
        """It passes unread and is counted, unless the policy withholds what is unchecked."""
        self.constant = tuple(constant.split())
        """It holds none of a model's text: it is a number, a flag or an id, or the proxy writes it."""
        self.refused = tuple(refused.split())
        """It is never delivered, so a request that asks for it is refused."""
        self.known = frozenset(self.inspected + self.opaque + self.constant + self.refused)

    def note_unknown(self, source: Json, call: ModelCall) -> None:
        """Such a field is left out but not refused, since providers add fields that clients may ignore."""
        if not self.known.issuperset(source):
            names = (key for key, value in source.items() if value and key not in self.known)
            call.unknown.update(f"{self.name}.{safe_name(key)}" for key in names)


def by_name(*kinds: Fields) -> dict[str, Fields]:
    return {kind.name: kind for kind in kinds}
