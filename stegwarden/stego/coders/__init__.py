"""Coders turn bits into choices among tokens, and those choices back into bits."""

from stegwarden.stego.coders.arithmetic import ArithmeticCoder
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.coders.discop import DiscopCoder
from stegwarden.stego.coders.tolerant import TolerantCoder

CODERS: dict[str, type[Coder]] = {
    "arithmetic": ArithmeticCoder,
    "discop": DiscopCoder,
    "tolerant": TolerantCoder,
}
