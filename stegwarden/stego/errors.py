"""The errors of hiding a message and of reading one back."""

from stegwarden.errors import StegwardenError


class StegoError(StegwardenError):
    """A message cannot be hidden or read as asked."""


class MismatchError(StegoError):
    """The text holds no message that passes its check."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what}. The text was changed, or the context, key, model or settings differ from the "
            "encoder's, or the model gave other probabilities this time"
        )
