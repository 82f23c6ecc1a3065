"""Who gets the model, and when. Every engine and server here is scripted."""

import asyncio
import sys
from pathlib import Path

import pytest

from stegwarden.errors import ModelError
from stegwarden.models import fairness, local, server
from stegwarden.models.interface import Entail, Generate, Prompt, TooLong
from stegwarden.models.worker import JobResult, run_in_halves


def on_behalf(account, work):
    async def run():
        fairness.ACCOUNT.set(account)
        return await work

    return asyncio.create_task(run())


class Recording(local.Worker):
    """A job takes a second of a clock that moves only then, or as many as its hypothesis says."""

    def __init__(self, timeout=60):
        super().__init__(timeout)
        self.batches, self.now, self.open = [], 0.0, asyncio.Event()
        self.open.set()

    def monotonic(self):
        return self.now

    async def _send(self, batch):
        if batch.jobs:
            self.batches.append([job.premise.split()[0] for job in batch.jobs])
            self.now += sum(float(job.hypothesis) for job in batch.jobs)
            await self.open.wait()
        return [JobResult(job.premise) for job in batch.jobs] or [JobResult()]

    def submit(self, account, count, model="m", background=False, seconds=1):
        jobs = (Entail(f"{account} {number}", str(seconds)) for number in range(count))
        return [on_behalf(account, self.ask(model, "entailment", job, background)) for job in jobs]


@pytest.fixture
def queue(monkeypatch):
    monkeypatch.setattr(local, "GATHER_SECONDS", 0)
    monkeypatch.setattr(local, "time", worker := Recording())
    return worker


@pytest.fixture
async def process(monkeypatch):
    monkeypatch.setattr(
        local, "COMMAND", (sys.executable, str(Path(__file__).with_name("scripted_worker.py")))
    )
    yield (worker := local.Worker(60))
    await worker.close()


@pytest.mark.parametrize("model", ["m", "another"])
async def test_a_flood_holds_another_account_up_for_one_batch(queue, model):
    queue.open.clear()
    flood = queue.submit("greedy", 1000)
    while not queue.batches:
        await asyncio.sleep(0)
    modest = queue.submit("modest", 2, model)
    await asyncio.sleep(0)
    queue.open.set()
    assert await asyncio.gather(*modest, *flood) == [
        *("modest 0", "modest 1"),
        *(f"greedy {number}" for number in range(1000)),
    ]
    assert queue.batches[1].count("modest") == 2
    assert len(queue.batches[1]) <= 2 + local.OTHERS_SHARE


async def test_what_is_shared_is_time_and_not_jobs(queue, monkeypatch):
    monkeypatch.setattr(local, "MAX_BATCH", 1)
    await asyncio.gather(*queue.submit("slow", 20, seconds=10), *queue.submit("quick", 200))
    assert [batch[0] for batch in queue.batches[:55]].count("slow") == 5


async def test_many_accounts_share_a_batch_and_audits_wait_for_them_all(queue):
    audits = queue.submit("audit", 5, background=True)
    await asyncio.gather(*audits, *(job for name in "abcd" for job in queue.submit(name, 40)))
    assert [sorted(set(batch)) for batch in queue.batches] == [[*"abcd"], [*"abcd"], ["audit"]]


async def test_an_account_fills_only_its_own_share_of_the_queue(queue):
    queue._places = fairness.FairQuota(40)
    flood, audits = queue.submit("greedy", 100), queue.submit("greedy", 2, background=True)
    others = await asyncio.gather(*audits, *queue.submit("modest", 3))
    failed = [r for r in await asyncio.gather(*flood, return_exceptions=True) if isinstance(r, ModelError)]
    assert (len(others), len(failed), str(failed[0])) == (5, 80, "the model queue is full")
    assert len(await asyncio.gather(*queue.submit("greedy", 20))) == 20


async def test_a_queued_job_has_a_deadline_unless_a_command_asked(queue):
    queue.timeout = 0.01
    queue.open.clear()
    running = queue.submit("first", 1)
    while not queue.batches:
        await asyncio.sleep(0)
    command, (late,) = queue.submit("", 1), queue.submit("late", 1)
    with pytest.raises(ModelError, match="waited"):
        await late
    queue.open.set()
    assert await asyncio.gather(*running, *command) == ["first 0", " 0"]
    assert ["late"] not in queue.batches


async def test_closing_answers_those_who_wait(queue):
    queue.open.clear()
    (waiting,) = queue.submit("a", 1)
    await asyncio.sleep(0.01)
    await queue.close()
    with pytest.raises(ModelError, match="closed"):
        await waiting


@pytest.mark.parametrize("poison", ["crash", "do raise it", "half a pair \ud83d"], ids=ascii)
async def test_a_job_that_breaks_its_batch_fails_no_other_account(process, poison):
    model = local.WorkerModel(process, "m", "entailment")
    asked = [
        on_behalf(name, model.entail(Entail(text, ""))) for name, text in (("a", poison), ("b", "Fine."))
    ]
    bad, good = await asyncio.gather(*asked, return_exceptions=True)
    assert (type(bad), good) == (ModelError, 1.0)


@pytest.mark.parametrize(("given", "seen"), [(None, "glibc.malloc.hugetlb=1"), ("", ""), ("a=b", "a=b")])
async def test_the_worker_gets_huge_pages_unless_told_otherwise(process, monkeypatch, given, seen):
    monkeypatch.delenv("GLIBC_TUNABLES", raising=False)
    if given is not None:
        monkeypatch.setenv("GLIBC_TUNABLES", given)
    assert await process.ask("m", "entailment", Entail("tunables", ""), False) == seen


def test_a_batch_that_runs_out_of_memory_is_halved_on_a_scripted_engine():
    import torch

    class Engine:
        def run(self, sizes):
            assert sys.exception() is None  # A traceback would keep the last try's tensors alive.
            if sum(sizes) > 10:
                raise torch.OutOfMemoryError("scripted")
            return [-size for size in sizes]

    results = run_in_halves(Engine(), [1, 9, 2, 3, 11, 4, 10])
    assert (type(results.pop(4)), results) == (TooLong, [-1, -9, -2, -3, -4, -10])


class Remote(server.RemoteModel):
    def __init__(self, timeout=60):
        super().__init__("scripted", timeout)
        self.seen, self.ends = [], asyncio.Queue()

    async def _send(self, request):
        self.seen.append(request["messages"][-1]["content"])
        await self.ends.get()
        return {"choices": [{"message": {"content": "Done."}, "finish_reason": "stop"}]}

    async def close(self):
        pass

    def submit(self, account, count=1):
        return [on_behalf(account, self.generate(Generate(Prompt("", account), 9))) for _ in range(count)]

    async def finish(self, calls):
        for _ in calls:
            self.ends.put_nowait(None)
        return await asyncio.gather(*calls)


async def test_a_server_is_shared_evenly_and_no_slot_is_lost(monkeypatch):
    monkeypatch.setattr(server, "MAX_CALLS", 4)
    model = Remote()
    flood, modest = model.submit("greedy", 50), model.submit("modest", 2)
    await asyncio.sleep(0)
    for leaving in flood[:2] + flood[10:20]:
        leaving.cancel()
    await asyncio.sleep(0.01)
    assert model.seen == ["greedy"] * 4 + ["modest"] * 2
    await model.finish([call for call in flood + modest if not call.done()])
    model.seen.clear()
    again = model.submit("greedy", 5)
    await asyncio.sleep(0.01)
    assert len(model.seen) == 4
    await model.finish(again)


async def test_a_call_that_waits_for_a_server_has_a_share_and_a_deadline(monkeypatch):
    monkeypatch.setattr(server, "MAX_CALLS", 1)
    monkeypatch.setattr(fairness, "QUEUE", 4)
    model = Remote(timeout=0.01)
    running, *others = model.submit("a", 3)
    errors = await asyncio.gather(*others, return_exceptions=True)
    assert list(map(str, errors)) == [fairness.OVERDUE, "the model queue is full"]
    assert await model.finish([running]) == ["Done."]


async def test_a_server_is_never_sent_the_name_of_a_special_token():
    names = ["<|im_end|>", "<|eot_id|>", "<｜User｜>", "</s>", "[/INST]", "<start_of_turn>", "<turn|>"]
    model, honest = Remote(), "If a <b or x[INSTANCE], use <strong> and a | b."
    await model.finish(model.submit("".join(names)) + model.submit(honest))
    assert [name for name in names if name in model.seen[0]] == []
    assert (model.seen[0].replace(" ", ""), model.seen[1]) == ("".join(names), honest)
