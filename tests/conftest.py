import asyncio
import contextlib
import io
import json
import os

import aiohttp
import hypothesis
import openai
import pytest
import yaml
from aiohttp import web
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import corpus as corpus_files
from stegwarden.models.local import WorkerModel
from stegwarden.paraphrasers.result import Rewrite
from stegwarden.paraphrasers.rewrite import Paraphraser
from stegwarden.policies.load import load_policy
from stegwarden.proxy.server import Address, start
from stegwarden.state.log import read_log
from stegwarden.state.store import Store
from tests.llama import llama_server  # noqa: F401
from tests.scripted_upstream import Upstream

if "PYTEST_XDIST_WORKER" in os.environ:  # Threads that share their cores spend the time spinning.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))
    monkeypatch.delenv("STEGWARDEN_UPSTREAM_KEY", raising=False)


@pytest.fixture(scope="session")
def corpus():
    if not corpus_files.FOLDER.is_dir():
        pytest.skip("the corpus is not here")
    return corpus_files.rows


@pytest.fixture
def policy_file(tmp_path):
    def write(policy, name="policy.yaml"):
        path = tmp_path / name
        path.write_bytes((policy if isinstance(policy, str) else yaml.safe_dump(policy)).encode())
        return path

    return write


@pytest.fixture
def scripted_models(monkeypatch, tmp_path):
    """Policy settings for tests of what surrounds a rewrite. The scripted paraphraser knows one synonym."""

    async def paraphrase(self, text, *args, **kwargs):
        return Rewrite(text.replace("Clearly", "Plainly"), exposed="", reworded=1, failed=0)

    async def load(self):
        pass

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    monkeypatch.setattr(WorkerModel, "load", load)
    return {
        "models": dict.fromkeys(
            ("paraphraser", "checker", "synonyms", "sentinel"), str(tmp_path / "no-model")
        )
    }


@pytest.fixture
async def upstream():
    scripted = Upstream()
    app = web.Application(client_max_size=2**27)
    app.router.add_route("*", "/{path:.*}", scripted.handle)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    scripted.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    yield scripted
    await runner.cleanup()


class Proxy:
    """A real proxy on loopback, and the ways that tests talk to it."""

    def __init__(self, running, session, stack, log):
        self.running, self.session, self.stack, self.log = running, session, stack, log
        self.url = running.url

    @property
    def pipeline(self):
        return self.running.services.pipeline

    def client(self, agent="a", key="sk-test-key"):
        client = openai.AsyncOpenAI(base_url=f"{self.url}/agents/{agent}/v1", api_key=key, max_retries=0)
        self.stack.push_async_callback(client.close)
        return client

    async def post(self, path, body, agent="a", headers=None):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        async with self.session.post(
            f"{self.url}/agents/{agent}/v1{path}", data=data, headers=headers
        ) as reply:
            reply.data = await reply.read()
            return reply

    async def ask(self, route="chat", history="Go on.", agent="a", headers=None, **fields):
        items = [{"role": "user", "content": history}] if isinstance(history, str) else history
        path, key = ("/chat/completions", "messages") if route == "chat" else ("/responses", "input")
        return await self.post(path, {"model": "m", key: items, **fields}, agent, headers)

    @property
    def as_operator(self):
        return {"Authorization": f"Bearer {self.running.admin_token}"}

    async def text(self, *args, **kwargs):
        reply = await self.ask("chat", *args, **kwargs)
        return json.loads(reply.data)["choices"][0]["message"]["content"]

    async def settle(self):
        while self.running.services.background:
            await asyncio.wait(self.running.services.background)

    async def metric(self, name, **labels):
        await self.settle()
        async with self.session.get(f"{self.running.admin_url}/metrics") as reply:
            samples = [
                s for family in text_string_to_metric_families(await reply.text()) for s in family.samples
            ]
        found = [
            s.value for s in samples if s.name == f"stegwarden_{name}" and labels.items() <= s.labels.items()
        ]
        assert found, f"no series {name} {labels}"
        return sum(found)

    def records(self, **wanted):
        self.pipeline.store._commit()
        return [r for r in read_log(self.pipeline.store) if wanted.items() <= r.items()][::-1]


@pytest.fixture
async def serve(upstream, policy_file):
    async with contextlib.AsyncExitStack() as everything:

        async def serve(policy="canonical", state=None, url=None, **options):
            stack = await everything.enter_async_context(contextlib.AsyncExitStack())
            loaded = load_policy(policy if isinstance(policy, str) else policy_file(policy))
            store, log = stack.enter_context(contextlib.closing(Store(state))), io.BytesIO()
            running = await stack.enter_async_context(
                start(loaded, url or upstream.url, store, Address(), Address(), log_file=log, **options)
            )
            return Proxy(running, await stack.enter_async_context(aiohttp.ClientSession()), stack, log)

        yield serve


@pytest.fixture(params=["chat", "responses"])
def route(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
