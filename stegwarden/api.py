"""The pipeline, for programs that have text rather than traffic."""

import asyncio
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, get_args

from stegwarden.messages import ANONYMOUS, Channel, Decision, Message
from stegwarden.metering.budgets import SHARED, in_run
from stegwarden.pipeline.pipeline import Pipeline
from stegwarden.policies.load import DEFAULT, load_policy
from stegwarden.policies.schema import Policy
from stegwarden.state.store import Store

AHEAD = 64
"""How many messages are in the pipeline at once, and so can share a model's batch."""


class Warden:
    """Decides messages as the proxy decides replies. It may be shared between threads and event loops.

    With no `state` folder, budgets last as long as this object.
    """

    def __init__(self, policy: str | Path | Policy = DEFAULT, state: str | Path | None = None) -> None:
        self.policy = policy if isinstance(policy, Policy) else load_policy(policy)
        self._accounts = {name.casefold() for name, agent in self.policy.agents.items() if agent.key_env}
        self._has_runs = self.policy.has_runs
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="stegwarden", daemon=True)
        self._thread.start()
        try:
            self._pipeline = asyncio.run_coroutine_threadsafe(self._open(state), self._loop).result()
        except BaseException:
            self._stop()
            raise

    def inspect(
        self,
        text: str,
        *,
        channel: Channel = "message",
        agent: str = ANONYMOUS,
        context: str = "",
        tool: str = "",
        run: str = "",
        request: Mapping[str, Any] | None = None,
    ) -> Decision:
        """`tool` is the name of the tool that a `tool_call` is for. `run` is as the proxy's `X-Run-Id`.

        `request` is for `replay`: what the model was sent. Without it, `context` is taken for the only turn.
        """
        return self._submit(Message(text, channel, agent, context, tool, run=run), request).result()

    async def ainspect(
        self,
        text: str,
        *,
        channel: Channel = "message",
        agent: str = ANONYMOUS,
        context: str = "",
        tool: str = "",
        run: str = "",
        request: Mapping[str, Any] | None = None,
    ) -> Decision:
        message = Message(text, channel, agent, context, tool, run=run)
        return await asyncio.wrap_future(self._submit(message, request))

    def inspect_all(self, messages: Iterable[Message]) -> list[Decision]:
        return list(self.stream(messages))

    def stream(self, messages: Iterable[Message]) -> Iterator[Decision]:
        """A decision for each message, in order, as soon as it is made."""
        pending: deque[Future[Decision]] = deque()
        for message in messages:
            pending.append(self._submit(message))
            if len(pending) >= AHEAD:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._shut(), self._loop).result()
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _submit(self, message: Message, request: Mapping[str, Any] | None = None) -> Future[Decision]:
        if message.channel not in get_args(Channel):
            raise ValueError(f"channel must be one of {get_args(Channel)}, not {message.channel!r}")
        if self._loop.is_closed():
            raise ValueError("this Warden is closed")
        if "replay" in self.policy.detectors.use:
            message = message.answering(request)
        account = message.agent if message.agent.casefold() in self._accounts else SHARED
        account = in_run(account, message.run) if self._has_runs else account
        return asyncio.run_coroutine_threadsafe(self._decide(message, account), self._loop)

    async def _open(self, state: str | Path | None) -> Pipeline:
        return Pipeline(self.policy, Store(state), keep_records=state is not None)

    async def _decide(self, message: Message, account: str) -> Decision:
        verdict = await self._pipeline.decide([message], account)
        return verdict.decisions[0]

    async def _shut(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._pipeline.models.close()
        self._pipeline.store.close()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
