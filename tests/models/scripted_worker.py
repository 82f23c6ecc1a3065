"""The real worker's loop, around a scripted engine that needs no torch. Words in a job make it fail."""

import os
import sys
import time

from stegwarden.models import worker
from stegwarden.models.interface import Choose, Entail, Fill, Guesses


def answer(job):
    said = repr(job)
    if "crash" in said:
        os._exit(1)
    if "hang" in said.split():
        time.sleep(600)
    if "raise" in said.split():
        raise RuntimeError("scripted")
    if isinstance(job, Entail):
        return os.environ.get("GLIBC_TUNABLES") if job.premise == "tunables" else 1.0
    if isinstance(job, Choose):
        return [float(option == job.options[-1]) for option in job.options]
    return Guesses(None) if isinstance(job, Fill) else None


if __name__ == "__main__":
    worker._run = lambda batch, _: (
        [worker.JobResult(answer(job)) for job in batch.jobs] or [worker.JobResult()]
    )
    worker.serve(sys.stdin.buffer, sys.stdout.buffer)
