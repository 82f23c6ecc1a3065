"""Slow answers, kept on disk with what they cost, so that a stopped run resumes where it was."""

import hashlib
import time
from collections.abc import Callable, Hashable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stegwarden.stego.journal import Journal

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")
BATCH = 32
_PACKAGE = Path(__file__).parents[1]


@cache
def version(*patterns: str) -> str:
    """A hash of the package's source files that match. What other code computed must not be reused."""
    files = sorted(file for pattern in patterns for file in _PACKAGE.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


class ResultCache:
    def __init__(self, path: Path | None) -> None:
        self._journal = Journal(path)
        self._costs: dict[Hashable, float] = {}

    @property
    def seconds(self) -> float:
        """What the answers used so far cost when first computed. So a resumed run makes the same choices."""
        return sum(self._costs.values())

    def get_or_compute(
        self,
        scope: Hashable | None,
        questions: Sequence[Question],
        compute: Callable[[list[Question]], list[Answer]],
        kind: Any,
    ) -> list[Answer]:
        """`compute` is asked, in batches, what is not known under `scope`. With no scope, nothing is kept."""
        if scope is None:
            return compute(list(questions))
        missing = [each for each in dict.fromkeys(questions) if self._journal.get((scope, each)) is None]
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            began = time.perf_counter()
            answers = compute(batch)
            seconds = (time.perf_counter() - began) / len(batch)
            for question, answer in zip(batch, answers, strict=True):
                self._journal.put((scope, question), (answer, seconds))
        answers = []
        for question in questions:
            answer, self._costs[scope, question] = self._journal.get((scope, question))
            answers.append(msgspec.convert(answer, kind))
        return answers
