"""`stegwarden init` writes a first policy and the dashboards, and overwrites nothing."""

import argparse
import importlib.util
import shlex
from pathlib import Path

from stegwarden.cli.init_files import dashboard_files, key_variable, policy_text
from stegwarden.errors import StegwardenError
from stegwarden.policies.keys import UPSTREAM_KEY
from stegwarden.policies.load import DEFAULT, PRESETS
from stegwarden.policies.schema import PROVIDER, ModelSettings

POLICY = Path("policy.yaml")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), metavar="DIR", help="(default: here)")
    parser.add_argument(
        "--upstream", default="https://api.openai.com/v1", metavar="URL", help="(default: %(default)s)"
    )
    parser.add_argument(
        "--preset", type=str.lower, choices=PRESETS, default=DEFAULT, help="to extend (default: %(default)s)"
    )
    parser.add_argument(
        "--agent", action="append", metavar="NAME", help="once for each (default: planner and worker)"
    )
    parser.add_argument("--sentinel", metavar="MODEL", help="the trusted reader (default: a local 2B model)")
    parser.add_argument("--sentinel-url", metavar="URL", help="the OpenAI-compatible server that has it")


def run(args: argparse.Namespace) -> int:
    if args.sentinel_url and not args.sentinel:
        raise StegwardenError("--sentinel-url needs --sentinel, the model's name on that server")
    agents = list(dict.fromkeys(args.agent or ("planner", "worker")))
    sentinel = args.sentinel or str(ModelSettings().sentinel)
    policy = policy_text(args.preset, args.upstream, agents, sentinel, args.sentinel_url)
    files = {POLICY: policy.encode(), **dashboard_files()}
    differing = [name for name, data in files.items() if not _place(args.folder / name, data)]
    if differing:
        print("\nNothing is ever overwritten. To compare, run `stegwarden init` on a new folder.")
        return 1
    is_local = not (args.sentinel_url or sentinel.startswith(PROVIDER))
    _advise(args.folder / POLICY, agents, is_local or args.preset in ("paraphrase", "strict"))
    return 0


def _place(path: Path, data: bytes) -> bool:
    """Write the file unless something is there. True if it now holds the data."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(data)
    except FileExistsError:
        same = path.is_file() and path.read_bytes() == data
        print(f"kept   {path}{'' if same else ', which differs'}")
        return same
    print(f"wrote  {path}")
    return True


def _advise(policy: Path, agents: list[str], runs_models: bool) -> None:
    steps = [f"export {UPSTREAM_KEY}=...  # the provider's key, if it wants one"]
    steps += [f"export {key_variable(agent)}=$(openssl rand -hex 24)" for agent in agents]
    if runs_models and not importlib.util.find_spec("torch"):
        steps.append("pip install '.[local]'  # in stegwarden's checkout, for this policy's local models")
    option = f"--policy {shlex.quote(str(policy))}"
    steps += [f"stegwarden doctor {option} --model YOUR_MODEL", f"stegwarden serve {option}"]
    print("\nNext:", *steps, sep="\n  ")
    print("\nThen give each agent the base URL http://127.0.0.1:8787/v1, and its own key as the API key.")
