"""Discop: sampling that keeps the distribution exactly, whatever the bits are.

At each fork of the options' Huffman tree, the key gives two pointers half a turn apart. Either alone is
an honest draw. Where they lead different ways, the next bit says which one to follow.
"""

import heapq

from stegwarden.stego.bits import derive
from stegwarden.stego.coders.base import Coder
from stegwarden.stego.cover import TokenOptions
from stegwarden.stego.trace import CodingStep, describe

Node = tuple[int, tuple[str, ...], tuple["Node", ...]]
"""Weight, the options below, and the children."""


def _huffman(weights: dict[str, int]) -> Node:
    heap: list[Node] = sorted((weight, (piece,), ()) for piece, weight in weights.items())
    while len(heap) > 1:
        light = heapq.heappop(heap)
        heavy = heapq.heappop(heap)
        heapq.heappush(heap, (light[0] + heavy[0], light[1] + heavy[1], (light, heavy)))
    return heap[0]


class DiscopCoder(Coder):
    """Samples each token with the model's own probability, and hides bits in which draw it follows."""

    _position = 0

    def pick(self, options: TokenOptions) -> str:
        node = _huffman(options.weights())
        while node[2]:
            ways = self._ways(node)
            node = ways[0] if ways[0] is ways[1] else ways[int(next(self._stream))]
        return node[1][0]

    def take(self, options: TokenOptions, piece: str) -> CodingStep:
        weights = options.weights()
        known = len(self.settled)
        node = _huffman(weights)
        while node[2]:
            ways = self._ways(node)
            node = next(child for child in node[2] if piece in child[1])
            if ways[0] is not ways[1]:
                self.settled.append(str(ways.index(node)))
        self._position += 1
        return describe(options, weights, piece, "".join(self.settled[known:]))

    def _ways(self, fork: Node) -> list[Node]:
        weight, below, (light, heavy) = fork
        pointer = int.from_bytes(derive(self._seed, "fork", self._position, len(below), size=8))
        return [light if way * weight < light[0] << 64 else heavy for way in (pointer, pointer ^ 1 << 63)]
