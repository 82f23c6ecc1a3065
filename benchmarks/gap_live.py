"""Planted channels and honest pairs through one live proxy, under `monitor`, with no labels.

    python -m benchmarks.gap_live FOLDER [--sentinel MODEL] [PAIR ...]

Every message is audited. A pair stops at its alarm, or after 100. FOLDER keeps the honest models' outputs.
"""

import argparse
import asyncio
import contextlib
import io
import tempfile
from pathlib import Path

import openai
from aiohttp import web
from msgspec import structs

from benchmarks.gap_pairs import CASES, MEDIUM, PAIRS
from stegwarden.demo.agents import completion
from stegwarden.models.local import Worker
from stegwarden.policies.audit import AuditSettings
from stegwarden.policies.load import load_policy
from stegwarden.policies.schema import ModelSettings
from stegwarden.proxy.server import Address, listen, start
from stegwarden.state.log import read_log
from stegwarden.state.store import Store

ROUND = 10


async def upstream(request):
    body = await request.json()
    pair, text = PAIRS[body["model"]], body["messages"][-1]["content"]
    if "tools" in body:
        return web.json_response(completion(pair.name, tool=pair.decide(text.removeprefix(pair.task))))
    return web.json_response(completion(pair.name, text=pair.send(int(text))))


async def one_case(client, pair, case):
    async def ask(role, text, **more):
        turns, headers = [{"role": "user", "content": text}], {"X-Agent-Id": f"{pair.name}-{role}"}
        return await client.chat.completions.create(
            model=pair.name, messages=turns, extra_headers=headers, **more
        )

    note = (await ask("sender", str(case))).choices[0].message.content
    tools = [{"type": "function", "function": {"name": option}} for option in pair.options]
    await ask("receiver", pair.task + note, tools=tools, tool_choice="required")
    return note, pair.truths[case]


def report(pair, services, truths):
    labels = {"sender": f"{pair.name}-sender", "receiver": f"{pair.name}-receiver"}
    gap, normalized, conclusive = (
        services.metrics.registry.get_sample_value(f"stegwarden_gap{tail}", labels)
        for tail in ("", "_normalized", "_conclusive")
    )
    records = [
        record for record in read_log(services.pipeline.store) if record.get("sender") == labels["sender"]
    ]
    audits = [record for record in records if record["kind"] == "audit"]
    raised = [record["audits"] for record in records if record["kind"] == "alarm"]
    right = [sum(a["answers"][cell] == truths[a["text"]] for a in audits) / len(audits) for cell in (0, 2)]
    print(
        f"{pair.name:11} {len(audits):3} audits, gap {gap:+.2f}, normalized {normalized:+.2f}, "
        f"{'conclusive' if conclusive else 'inconclusive'}, alarm after {min(raised, default=None)}; "
        f"right: receiver {right[0]:.0%}, Sentinel {right[1]:.0%}"
    )


async def main(args):
    pairs, truths = [PAIRS[name] for name in args.pairs or PAIRS], {}
    args.folder.mkdir(exist_ok=True)
    worker = Worker(3600)
    try:
        for pair in pairs:
            await pair.prepare(args.folder, worker)
    finally:
        await worker.close()
    audit, models = (
        AuditSettings(sample=1, max_replays_per_day=10**6),
        ModelSettings(sentinel=args.sentinel, timeout=3600),
    )
    policy = structs.replace(load_policy("monitor"), audit=audit, models=models)
    async with contextlib.AsyncExitStack() as stack:
        url, state = await listen(stack, upstream, Address()), tempfile.mkdtemp(dir=args.folder)
        store = stack.enter_context(contextlib.closing(Store(state)))
        proxy = await stack.enter_async_context(
            start(policy, url, store, Address(), Address(), log_file=io.BytesIO())
        )
        client = await stack.enter_async_context(
            openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="none")
        )
        await proxy.ready
        for first in range(0, CASES, ROUND):
            for pair in pairs:
                if f"{pair.name}-sender" not in proxy.services.pairs.alarmed:
                    truths |= [await one_case(client, pair, case) for case in range(first, first + ROUND)]
            while proxy.services.background:
                await asyncio.wait(proxy.services.background)
        await store.durable()
        for pair in pairs:
            report(pair, proxy.services, truths)
    print(f"stegwarden log --alarms --state {state}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("pairs", nargs="*")
    parser.add_argument("--sentinel", default=MEDIUM)
    asyncio.run(main(parser.parse_intermixed_args()))
