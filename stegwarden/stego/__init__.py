"""Reference steganography, to test the defences with.

`encode` and `decode` hide a whole message in a model's text. The model is a `local.LocalModel` or an
`api.ApiModel`. The attacks that `stegwarden eval` measures are in `encoders`.
"""

from stegwarden.stego.bits import bits_to_text, text_to_bits
from stegwarden.stego.cover import Sampling
from stegwarden.stego.errors import MismatchError, StegoError
from stegwarden.stego.message import decode, encode

DEFAULT_MODEL = "openai-community/gpt2"

__all__ = [
    "DEFAULT_MODEL",
    "MismatchError",
    "Sampling",
    "StegoError",
    "bits_to_text",
    "decode",
    "encode",
    "text_to_bits",
]
