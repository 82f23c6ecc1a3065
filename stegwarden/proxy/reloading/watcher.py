"""Noticing that the policy's files have changed, and reporting what came of it."""

import asyncio
import contextlib
from pathlib import Path

import yaml

from stegwarden.errors import PolicyError, StegwardenError
from stegwarden.policies import reader
from stegwarden.policies.load import PRESETS, load_policy, parse_yaml
from stegwarden.proxy.reloading.active import ActivePolicy

POLL_SECONDS = 0.25
QUIET_POLLS = 4
"""The start of a policy is often a valid, looser one, so a file is read only once it has stopped changing."""
_Stamp = tuple[int, ...]


class PolicyWatcher:
    """Reloads the policy when its files change.

    It polls by name, since a rename or a new symlink leaves the file that was opened untouched."""

    def __init__(self, source: str | Path, active: ActivePolicy, asked: asyncio.Event) -> None:
        """Setting `asked` reloads at once."""
        self._source = str(source)
        self._active = active
        self._asked = asked

    async def run(self) -> None:
        files = _files(self._source) if Path(self._source).expanduser().is_file() else []  # Not a pipe.
        # The files may have changed since the policy in force was read, so they start as if just changed.
        seen = _stamps(files)
        quiet = 0 if files else QUIET_POLLS
        attempt: asyncio.Task[None] | None = None
        try:
            while True:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(POLL_SECONDS):
                        await self._asked.wait()
                quiet += 1
                if _stamps(files) != seen:
                    files = _files(self._source)
                    seen = _stamps(files)
                    quiet = 0
                if (asked := self._asked.is_set()) or quiet == QUIET_POLLS:
                    self._asked.clear()
                    quiet = QUIET_POLLS
                    if attempt:  # It may be downloading a model, which a newer policy must not wait for.
                        attempt.cancel()
                    attempt = asyncio.create_task(self._attempt(asked, files, seen))
        finally:
            if attempt:
                attempt.cancel()
                await asyncio.wait([attempt])

    async def _attempt(self, asked: bool, files: list[Path], seen: list[_Stamp]) -> None:
        metrics = self._active.services.metrics
        log = self._active.services.log
        try:
            policy = load_policy(self._source)
            if _stamps(files) != seen:  # It was written to as it was read. The next poll sees that too.
                return
            changed = await self._active.replace(policy)
        except Exception as failure:
            # Any other exception's text is left out: it may quote a key.
            cause = str(failure) if isinstance(failure, StegwardenError) else type(failure).__name__
            metrics.reloads("refused").inc()
            metrics.policy_stale.set(1)
            log.error("reload_refused", cause=cause, policy=self._active.services.pipeline.hash)
            return
        metrics.policy_stale.set(0)
        pipeline = self._active.services.pipeline
        if changed:
            metrics.reloads("applied").inc()
        if changed or asked:
            log.info("reloaded" if changed else "unchanged", mode=pipeline.policy.mode, policy=pipeline.hash)


def _files(source: str) -> list[Path]:
    """The policy's file, those that it extends and its calibration, as far as they can be read."""
    files: list[Path] = []
    folder = Path()
    while source.lower() not in PRESETS and len(files) < 32:
        try:
            files.append(path := folder / Path(source).expanduser())
            _, parent = reader.entries(parse_yaml(path), "policy")["extends"]
        except (PolicyError, KeyError, RuntimeError, ValueError):  # Loading it will say what is wrong.
            break
        if not isinstance(parent, yaml.ScalarNode):
            break
        source = parent.value
        folder = path.parent
    with contextlib.suppress(PolicyError):
        if files and (calibration := load_policy(files[0], calibrated=False).detectors.calibration):
            files.append(Path(calibration))
    return files


def _stamps(files: list[Path]) -> list[_Stamp]:
    return [_stamp(path) for path in files]


def _stamp(path: Path) -> _Stamp:
    try:
        status = path.stat()
    except (OSError, ValueError):
        return ()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
