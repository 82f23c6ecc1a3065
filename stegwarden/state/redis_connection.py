"""The connection to Redis. Calls block the event loop, as SQLite's do, so none may take long.

One call that fails begins an outage. Until a thread has found Redis sound again, all others fail at once.
"""

import os
import re
import threading
from collections.abc import Callable, Sequence
from importlib import resources
from typing import Any
from urllib.parse import urlsplit

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from stegwarden.errors import StateError

FORMAT = 1
PASSWORD = "STEGWARDEN_REDIS_PASSWORD"
TIMEOUT_SECONDS = 1.0
RETRY_SECONDS = 0.1
LEASE_MILLISECONDS = 500
_BROKEN = (redis.ConnectionError, redis.TimeoutError, redis.ReadOnlyError, redis.InvalidResponse, OSError)


def _client(url: str) -> redis.Redis:
    try:
        parts = urlsplit(url)
        # With a bare / ? or # in the password, a part of it would be taken for the host, and be printed.
        if (
            not parts.hostname
            or "@" in parts.query + parts.fragment
            or not re.fullmatch(r"/?\d*", parts.path)
        ):
            raise ValueError
        # Older clients would accept a certificate that was made out to another host.
        tls: dict[str, Any] = {"ssl_check_hostname": True} if parts.scheme == "rediss" else {}
        client = redis.Redis.from_url(
            url,
            password=os.environ.get(PASSWORD, "").strip() or None,
            socket_timeout=TIMEOUT_SECONDS,
            socket_connect_timeout=TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),  # A call that timed out may have charged already.
            protocol=2,
            **tls,
        )
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # It refuses unknown options, and connects nothing.
    except (ValueError, TypeError, redis.RedisError):
        raise StateError(
            "cannot read the state's URL: expected redis[s]://[USER@]HOST[:PORT][/NUMBER][?OPTION=VALUE], "
            f"with the password percent-encoded, or in {PASSWORD}"
        ) from None
    return client


class RedisConnection:
    """Runs `redis.lua` on a server whose settings cannot lose a charge, and reconnects after an outage."""

    def __init__(self, url: str, create: bool) -> None:
        self._client = _client(url)
        self._create = create
        settings = self._client.connection_pool.connection_kwargs
        self._password = settings.get("password")
        self._name = f"Redis at {settings['host']}:{settings.get('port', 6379)}/{settings.get('db', 0)}"
        source = (resources.files(__package__) / "redis.lua").read_text(encoding="utf-8")
        self._script = self._client.register_script(source)
        self._outage: str | None = None
        self._closed = threading.Event()
        self._charges = 0
        self._warn: Callable[[str], None] = lambda _: None
        try:
            self._vet()
        except (redis.RedisError, OSError, StateError) as error:
            self.close()
            raise StateError(self._explain(error)) from None

    def watch(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        if not self._is_saved:
            warn(f"{self._name} has `appendonly no`, so a crash of it would refund budgets")

    def call(self, step: str, token: str, operations: Sequence[bytes]) -> tuple[bytes, Any]:
        """Whether the lock let the operations run, and the last one's result."""
        answer: tuple[bytes, Any] = self._guarded(self._run, step, token, operations)
        return answer

    def vet(self) -> None:
        """Settings can be changed on a running server."""
        self._guarded(self._vet)

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _guarded(self, action: Callable[..., Any], *args: object) -> Any:
        if outage := self._outage:
            raise StateError(outage)
        try:
            return action(*args)
        except (redis.RedisError, OSError, StateError) as error:
            cause = self._explain(error)
            if isinstance(error, (*_BROKEN, StateError)):
                self._outage = cause
                threading.Thread(target=self._recover, daemon=True).start()
            raise StateError(cause) from None

    def _recover(self) -> None:
        while self._outage and not self._closed.wait(RETRY_SECONDS):
            try:
                self._client.connection_pool.disconnect()  # After a failover, the name leads elsewhere.
                self._vet()
                self._outage = None
            except Exception as error:  # Were this thread to end, so would all hope of recovery.
                self._outage = self._explain(error)

    def _run(self, step: str, token: str, operations: Sequence[bytes]) -> tuple[bytes, Any]:
        head = FORMAT, str(self._create), step, token, LEASE_MILLISECONDS
        status, charges, result = self._script(args=(*head, *operations))
        if status == b"newer":
            raise StateError(f"{self._name} has format {result}, newer than {FORMAT}: upgrade stegwarden")
        if status == b"empty":
            raise StateError(f"{self._name} holds no state. Give the --state that `serve` was given")
        if status == b"ok":
            if charges < self._charges:
                self._warn(f"{self._name} has lost charges, so budgets have been refunded")
            self._charges = charges
        return status, result

    def _vet(self) -> None:
        info: Any = self._client.info()  # Hosted servers often refuse CONFIG.
        if int(str(info["redis_version"]).partition(".")[0]) < 7:
            raise StateError(f"{self._name} is version {info['redis_version']}: 7 or later is needed")
        if not (policy := info["maxmemory_policy"]).startswith(("noeviction", "volatile-")):
            raise StateError(
                f"{self._name} has `maxmemory-policy {policy}`, which could refund a budget: use noeviction"
            )
        self._is_saved = bool(info["aof_enabled"])
        self._run("none", "", ())

    def _explain(self, error: Exception) -> str:
        if isinstance(error, StateError):
            return str(error)
        if isinstance(error, redis.AuthenticationError):
            return f"{self._name} refused the user or the password. Give the password in {PASSWORD}"
        # A server that does not know a command quotes its arguments.
        cause = str(error).replace(self._password, "***") if self._password else error
        return f"the state is unavailable: {self._name}: {cause}"
