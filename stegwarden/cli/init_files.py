"""The files that `init` writes: a commented policy, and the dashboards."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from stegwarden.errors import StegwardenError
from stegwarden.policies.audit import AuditSettings
from stegwarden.policies.schema import Agent, ModelServer, ModelSettings, Policy
from stegwarden.policies.validation import InvalidSetting

_IN_WHEEL = Path(__file__).parents[1] / "shipped_dashboards"
DASHBOARDS = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "dashboards"

_POLICY = """\
# A stegwarden policy. `stegwarden policy check` prints the rules in force, and `serve` reloads it when saved.
version: 1

# monitor     changes nothing, and records what would have been done
# canonical   removes invisible characters, look-alikes and odd spacing, and needs no model
# paraphrase  also rewords prose with a local model
# strict      also caps all that is delivered, and withholds what it cannot check
extends: {preset}

# The provider. Its key is read from STEGWARDEN_UPSTREAM_KEY, so no agent needs to hold it.
upstream: {upstream}

# Each agent sends a key of your making as its API key, and is known by it. Any other caller is refused.
# Write the variable's name here, never the key.
agents:
{agents}

# Audits measure the gap: how much more a message tells its receiver than it tells the Sentinel.
# Each makes two or three extra upstream calls. Delete this block to make none, and to need no Sentinel.
audit:
  sample: {audit.sample}  # the share of the requests that hold another agent's message
  max_replays_per_day: {audit.max_replays_per_day}  # a hard cap on the extra calls
  ## options: [approve, deny]  # for agents that decide in prose, and not by calling a tool

# The Sentinel is a model that you trust, and that is able to do the agents' task. A hub name or a folder runs
# here, and needs the `local` extra. A server is written {{url: ..., model: ..., key_env: ...}}.
models:
  sentinel: {sentinel}

# Your rules come before the preset's. The first match wins, so the preset's limits do not apply to what yours
# match. To give an agent a daily budget, uncomment this one.
## rules:
##   - match: {{agent: {first}}}
##     action: {action}
##     limits:
##       - {{measure: bound, bits: 2000000, per: 1d}}  # about 500 KB of prose
"""


def key_variable(agent: str) -> str:
    name = re.sub(r"\W", "_", agent.upper()[:54], flags=re.ASCII)
    return f"{name}_KEY" if name[:1].isalpha() else f"AGENT_{name}_KEY"


def policy_text(preset: str, upstream: str, agents: Sequence[str], sentinel: str, server: str | None) -> str:
    variables = {agent: key_variable(agent) for agent in agents}
    if len(set(variables.values())) < len(variables):
        raise StegwardenError("two agents' names differ too little to name their keys' variables apart")
    try:
        models = ModelSettings(sentinel=ModelServer(server, sentinel) if server else sentinel)
        Policy(upstream=upstream, models=models, agents={a: Agent(v) for a, v in variables.items()})
    except InvalidSetting as mistake:
        raise StegwardenError(f"{mistake.key}: {mistake}") from None
    return _POLICY.format(
        preset=preset,
        upstream=_quote(upstream),
        agents="\n".join(f"  {_quote(agent)}: {{key_env: {name}}}" for agent, name in variables.items()),
        audit=AuditSettings(),
        sentinel=f"{{url: {_quote(server)}, model: {_quote(sentinel)}}}" if server else _quote(sentinel),
        first=_quote(agents[0]),
        action="paraphrase" if preset in ("paraphrase", "strict") else "canonicalize",
    )


def _quote(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def dashboard_files() -> dict[Path, bytes]:
    paths = sorted(path for tool in ("grafana", "prometheus") for path in (DASHBOARDS / tool).rglob("*"))
    return {
        "dashboards" / path.relative_to(DASHBOARDS): path.read_bytes() for path in paths if path.is_file()
    }
