"""Linear layers in 8-bit integers: a quarter of the size of float32, and several times faster with VNNI.

A few channels of a transformer's activations are far larger than the rest, and would take all 8 bits. So
inputs and weights are both rotated by a Hadamard matrix, which spreads each channel over its block and leaves
their product as it was. Each token has a scale of its own, so no row of a batch affects another.
"""

import functools
import math
from typing import Any

import torch

BLOCK = 64
SLICE = 128
"""Rows of a weight that are converted at once, so that they stay in the processor's cache."""
_ZERO = 128
_ROUNDED = torch.tensor(_ZERO + 0.5)


@functools.cache
def _hadamard(size: int) -> torch.Tensor:
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]), _hadamard(size // 2)) / math.sqrt(2)


def _rotated(rows: torch.Tensor) -> torch.Tensor:
    size = math.gcd(rows.shape[1], BLOCK)
    return (rows.reshape(-1, size) @ _hadamard(size)).view(rows.shape)


def _quantised(weight: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A weight, rotated and rounded to 8 bits, and the step of each of its rows."""
    rounded = torch.empty(weight.shape, dtype=torch.int8)
    steps = torch.empty(len(weight))
    for start in range(0, len(weight), SLICE):
        rows, scales = _scaled(weight[start : start + SLICE].float())
        rounded[start : start + SLICE] = rows.div_(scales).round_()
        steps[start : start + SLICE] = scales[:, 0]
    return rounded, steps


def _scaled(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The rows, rotated, and the step at which each fits in 8 bits."""
    rotated = _rotated(rows)
    scales = torch.maximum(rotated.amax(1, keepdim=True), -rotated.amin(1, keepdim=True))
    return rotated, scales.clamp_(min=1e-20).div_(127)


class InputQuantizer:
    """Quantises the input of a linear layer. It keeps the last one, which queries, keys and values share."""

    def __init__(self) -> None:
        self._last: tuple[torch.Tensor, torch.Tensor, torch.Tensor] | None = None

    def __call__(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if self._last is None or self._last[0] is not x:
            rows, scales = _scaled(x.reshape(-1, x.shape[-1]))
            self._last = x, torch.addcmul(_ROUNDED, rows, 1 / scales, out=rows).to(torch.uint8), scales
        return self._last[1:]


class Int8Linear(torch.nn.Module):
    """A replacement for `torch.nn.Linear` that multiplies in 8-bit integers."""

    def __init__(self, linear: torch.nn.Linear, inputs: InputQuantizer) -> None:
        super().__init__()
        self.in_features = linear.in_features
        self.bias = linear.bias
        self._inputs = inputs
        weight, self._scales = _quantised(linear.weight)
        self._packed = torch.ops.onednn.qlinear_prepack(weight, None)
        self._zeros = torch.zeros(len(weight), dtype=torch.long)

    def forward(self, x: torch.Tensor) -> Any:
        rows, scales = self._inputs(x)
        out = torch.ops.onednn.qlinear_pointwise(
            *(rows, 1.0, _ZERO, self._packed, self._scales, self._zeros),
            *(None, 1.0, 0, torch.float32, "none", [], ""),
        ).mul_(scales)
        return (out if self.bias is None else out.add_(self.bias)).view(*x.shape[:-1], -1)


class StoredLinear(torch.nn.Module):
    """A linear layer for other CPUs: its weights are kept in 8 bits, and widened a slice at a time."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.in_features = linear.in_features
        self.bias = linear.bias
        self._weight, self._scales = _quantised(linear.weight)

    def forward(self, x: torch.Tensor) -> Any:
        rows = _rotated(x.reshape(-1, x.shape[-1]))
        out = torch.cat([rows @ part.float().T for part in self._weight.split(SLICE)], 1).mul_(self._scales)
        return (out if self.bias is None else out.add_(self.bias)).view(*x.shape[:-1], -1)
