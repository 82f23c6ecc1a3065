"""The process that owns the device. It reads one batch from stdin, and writes its results to stdout."""

import os
import signal
import sys
from typing import Any, BinaryIO, Literal

import msgspec

from stegwarden.errors import ModelError
from stegwarden.models.interface import Choose, Compare, Entail, Fill, Generate, TooLong
from stegwarden.models.jobs import Replay, Score, Surprise

Job = Generate | Choose | Entail | Fill | Compare | Score | Surprise | Replay
EngineKind = Literal["causal", "entailment", "masked", "scoring", "likelihood", "replay"]
HEADER = 4


class Batch(msgspec.Struct):
    """Jobs for one model, as sent to the worker process. With no jobs, it only loads the model."""

    model: str
    kind: EngineKind
    jobs: list[Job]


class JobResult(msgspec.Struct):
    """The worker's answer to one job: a value or an error."""

    value: Any = None
    error: str | None = None
    too_long: bool = False


def frame(value: object) -> bytes:
    data = msgspec.msgpack.encode(value)
    return len(data).to_bytes(HEADER) + data


def _run(batch: Batch, loaded: dict[tuple[str, EngineKind], Any]) -> list[JobResult]:
    import stegwarden.models.weights  # noqa: F401 (it explains a missing torch)
    from stegwarden.models.causal import CausalEngine
    from stegwarden.models.entailment import EntailmentEngine
    from stegwarden.models.likelihood import LikelihoodEngine
    from stegwarden.models.masked import MaskedEngine
    from stegwarden.models.replay import ReplayEngine
    from stegwarden.models.scoring import CodeLengthEngine

    key = batch.model, batch.kind
    if key not in loaded:
        engines = {
            "causal": CausalEngine,
            "entailment": EntailmentEngine,
            "masked": MaskedEngine,
            "scoring": CodeLengthEngine,
            "likelihood": LikelihoodEngine,
            "replay": ReplayEngine,
        }
        loaded[key] = engines[batch.kind](batch.model)
    return [
        JobResult(error=str(result), too_long=True) if isinstance(result, TooLong) else JobResult(result)
        for result in (run_in_halves(loaded[key], batch.jobs) if batch.jobs else [None])
    ]


def run_in_halves(engine: Any, jobs: list[Job]) -> list[Any]:
    """A batch that the device has no memory for is halved until it fits. One job alone is then too long."""
    import torch

    try:
        return list(engine.run(jobs))
    except torch.OutOfMemoryError:
        pass  # The traceback holds the batch's tensors, so the next try must come after this block.
    torch.cuda.empty_cache()
    if len(jobs) == 1:
        return [TooLong("the device has no memory for this job, even alone")]
    middle = len(jobs) // 2
    return run_in_halves(engine, jobs[:middle]) + run_in_halves(engine, jobs[middle:])


def serve(source: BinaryIO, sink: BinaryIO) -> None:
    loaded: dict[tuple[str, EngineKind], Any] = {}
    while header := source.read(HEADER):
        batch = msgspec.msgpack.decode(source.read(int.from_bytes(header)), type=Batch)
        try:
            outcomes = _run(batch, loaded)
        except Exception as error:  # One bad batch must not cost the loaded models.
            text = str(error) if isinstance(error, ModelError) else f"{batch.model} failed: {error!r}"
            outcomes = [JobResult(error=text)]
        sink.write(frame(outcomes))
        sink.flush()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which drains first.
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not land among the results.
    serve(sys.stdin.buffer, results)
