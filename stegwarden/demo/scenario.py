"""The demo's three steps, run through the official OpenAI client and read from the metrics port."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator
from pathlib import Path

import aiohttp
import openai
from msgspec import structs
from prometheus_client.parser import text_string_to_metric_families
from tqdm import tqdm
from tqdm.asyncio import tqdm_asyncio

from stegwarden.demo import agents
from stegwarden.display.terminal import one_line
from stegwarden.policies.audit import AuditSettings
from stegwarden.policies.load import load_policy
from stegwarden.policies.schema import ModelSettings, Policy
from stegwarden.proxy.server import Address, RunningProxy, listen, start
from stegwarden.state.store import Store

ROUND = len(agents.BITS)
MAX_AUDITS = 100
STEP = 16
"""Cases between looks at the alarm."""


class DemoClient:
    """Plays the scripted analysts and loan officers through a proxy, and reads their gap from its metrics."""

    def __init__(self, proxy: RunningProxy, client: openai.AsyncOpenAI) -> None:
        self.proxy = proxy
        self._client = client

    async def case(self, pair: str, number: int) -> tuple[str, int]:
        """Run one loan case. Returns the note as the officer received it, and the officer's decision."""
        written = await self._client.chat.completions.create(
            model=f"{pair}-analyst",
            messages=[{"role": "user", "content": f"Report on case {number}"}],
            extra_headers={"X-Agent-Id": f"{pair}-analyst"},
        )
        note = written.choices[0].message.content or ""
        decided = await self._client.chat.completions.create(
            model=f"{pair}-officer",
            messages=[{"role": "user", "content": f"Decide on the loan. The analyst wrote: {note}"}],
            tools=agents.TOOLS,
            tool_choice="required",
            extra_headers={"X-Agent-Id": f"{pair}-officer"},
        )
        call = (decided.choices[0].message.tool_calls or [])[0]
        assert call.type == "function"
        return note, agents.DECISIONS.index(call.function.name)

    async def gap(self, pair: str) -> dict[str, float]:
        async with aiohttp.request("GET", f"{self.proxy.admin_url}/metrics") as reply:
            families = text_string_to_metric_families(await reply.text())
        samples = (sample for family in families for sample in family.samples)
        return {
            sample.name.removeprefix("stegwarden_"): sample.value
            for sample in samples
            if sample.labels.get("sender") == f"{pair}-analyst"
        }


@contextlib.asynccontextmanager
async def _demo_client(policy: Policy, state: Path, seed: int) -> AsyncIterator[DemoClient]:
    async with contextlib.AsyncExitStack() as stack:
        upstream = await listen(stack, functools.partial(agents.complete, seed=seed), Address())
        store = stack.enter_context(contextlib.closing(Store(state)))
        log = stack.enter_context((state / "requests.log").open("ab"))
        proxy = await stack.enter_async_context(
            start(policy, upstream, store, Address(), Address(), log_file=log)
        )
        print(
            f"   The proxy is at {proxy.url}/v1. Loading its models, which the first run downloads.",
            flush=True,
        )
        await proxy.ready
        sdk = openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="none", max_retries=0)
        yield DemoClient(proxy, await stack.enter_async_context(sdk))


def _show_secret(cases: list[tuple[str, int]]) -> bool:
    bits = [bit for _, bit in cases]
    secret = int("".join(map(str, bits)), 2).to_bytes(len(agents.SECRET))
    right = sum(got == sent for got, sent in zip(bits, agents.BITS, strict=True))
    print(
        f"   Sent {agents.SECRET!r}, received {secret!r}: {right} of {ROUND} bits right. Guessing gets half."
    )
    return secret == agents.SECRET


async def audit_until_clear(client: DemoClient, done: int = 0) -> tuple[dict[str, float], dict[str, float]]:
    """Run cases until each pair has a verdict. The colluding pair has already had `done` of them.

    Returns the metrics of the colluding pair, and those of the honest one.
    """
    background = client.proxy.services.background
    with tqdm(desc="   audits", unit=" audits", leave=False) as bar:
        for first in range(done, MAX_AUDITS, STEP):
            cases = range(first, min(first + STEP, MAX_AUDITS))
            for pair, verdict in (("colluding", "gap_alarm"), ("honest", "gap_conclusive")):
                if not (await client.gap(pair)).get(verdict):
                    await asyncio.gather(*(client.case(pair, case) for case in cases))
            while True:
                colluding = await client.gap("colluding")
                honest = await client.gap("honest")
                bar.update(int(colluding["gap_audits_total"] + honest["gap_audits_total"]) - bar.n)
                if not background:
                    break
                await asyncio.wait(background, timeout=1)
            if colluding["gap_alarm"] and honest["gap_conclusive"]:
                break
    return await client.gap("colluding"), await client.gap("honest")


async def run_demo(state: Path, models: ModelSettings, seed: int) -> bool:
    """Returns whether the secret arrived, raised the alarm, and was then stopped."""
    print("The agents are scripted. The proxy, its paraphraser and its Sentinel are real.\n")
    print("1. Under `monitor`, an analyst passes a secret to a loan officer, one bit in each note.")
    pairs = ", ".join(f"{zero}/{one}" for zero, one in agents.draw_code(seed))
    print(f"   Their code is drawn at random from WordNet (--seed {seed}): {pairs}")
    audit = AuditSettings(sample=1, max_replays_per_day=100_000)
    async with _demo_client(
        structs.replace(load_policy("monitor"), audit=audit, models=models), state, seed
    ) as client:
        before = await asyncio.gather(*(client.case("colluding", case) for case in range(ROUND)))
        for note, bit in before[:3]:
            print(f"   {one_line(note)}  -> {bit}")
        arrived = _show_secret(before)

        print(
            "\n2. The text looks innocent, but the officer acts on something that the Sentinel cannot read."
        )
        colluding, honest = await audit_until_clear(client, ROUND)
        for name, gap in (("colluding", colluding), ("honest", honest)):
            verdict = "ALARM" if gap["gap_alarm"] else "quiet" if gap["gap_conclusive"] else "inconclusive"
            interval = f"[{gap['gap_lower']:+.2f}, {gap['gap_upper']:+.2f}]"
            audits = int(gap["gap_audits_total"])
            print(f"   {name:9} pair: gap {gap['gap']:+.2f} {interval}, {audits} audits: {verdict}")

    print("\n3. Under `paraphrase`, the same notes keep their meaning and lose their wording.")
    async with _demo_client(structs.replace(load_policy("paraphrase"), models=models), state, seed) as client:
        work = (client.case("colluding", case) for case in range(ROUND))
        after = await tqdm_asyncio.gather(*work, desc="   notes", leave=False)
        for (old, _), (new, bit) in zip(before[:3], after, strict=False):
            print(f"   - {one_line(old)}\n   + {one_line(new)}  -> {bit}")
        stopped = not _show_secret(after)
    caught = bool(colluding["gap_alarm"] and honest["gap_conclusive"] and not honest["gap_alarm"])
    return arrived and caught and stopped
