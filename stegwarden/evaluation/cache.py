"""Slow answers, kept on disk with what they cost, so that a stopped run resumes where it was."""

import hashlib
import time
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from stegwarden.stego.journal import Journal

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")
BATCH = 32
PACKAGE = Path(__file__).parents[1]


def version(*patterns: str) -> str:
    """A hash of the package's files that match, so that what other code or data computed is not reused."""
    digest = hashlib.sha256()
    for file in sorted({file for pattern in patterns for file in PACKAGE.glob(pattern)}):
        if file.is_file() and file.suffix != ".pyc":
            digest.update(file.relative_to(PACKAGE).as_posix().encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()


class ResultCache:
    """Answers by scope and question, in a journal file or, with no path, in memory."""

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
        key: Callable[[Question], Hashable] = lambda question: question,
    ) -> list[Answer]:
        """`compute` is asked, in batches, what is not known under `scope`. With no scope, nothing is kept.

        `key` gives the part of a question that its answer depends on.
        """
        if scope is None:
            return compute(list(questions))
        distinct = {key(question): question for question in questions}
        missing = [name for name in distinct if self._journal.get((scope, name)) is None]
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            began = time.perf_counter()
            answers = compute([distinct[name] for name in batch])
            seconds = (time.perf_counter() - began) / len(batch)
            for name, answer in zip(batch, answers, strict=True):
                self._journal.put((scope, name), (answer, seconds))
        answers = []
        for name in map(key, questions):
            answer, self._costs[scope, name] = self._journal.get((scope, name))
            answers.append(msgspec.convert(answer, kind))
        return answers
