"""Finding a policy by name or path, and laying it over the one that it extends."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import yaml

from stegwarden.errors import PolicyError
from stegwarden.policies import reader
from stegwarden.policies.calibration import with_calibration
from stegwarden.policies.schema import Policy

PRESETS = ("monitor", "canonical", "paraphrase", "strict")
DEFAULT = "canonical"
_IN_WHEEL = Path(__file__).parent / "shipped"
SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "policies"


def load_policy(source: str | Path = DEFAULT, calibrated: bool = True) -> Policy:
    """If not `calibrated`, the calibration is left unread, and `detectors.calibration` is the path to it."""
    path = _locate(str(source), Path())
    if path is None:
        raise PolicyError(_not_found(str(source)))
    policy = _load(path, ())
    named = policy.detectors.calibration
    return with_calibration(policy, Path(named)) if named and calibrated else policy


def policy_hash(policy: Policy) -> str:
    return hashlib.sha256(msgspec.json.encode(policy)).hexdigest()[:12]


def _locate(source: str, folder: Path) -> Path | None:
    if source.lower() in PRESETS:
        return SHIPPED / f"{source.lower()}.yaml"
    path = folder / Path(source).expanduser()
    return path if path.exists() else None


def _not_found(source: str) -> str:
    return f"{source!r} is neither a file nor a preset. {reader.suggest(source, PRESETS)}"


def _load(path: Path, children: tuple[Path, ...]) -> Policy:
    root = parse_yaml(path)
    values = reader.read_fields(root, Policy, "policy")
    if path.resolve() != (SHIPPED / f"{DEFAULT}.yaml").resolve():
        nodes = {key: value for key, (_, value) in reader.entries(root, "policy").items()}
        name = values.pop("extends", DEFAULT)
        lineage = (*children, path.resolve())
        parent = _locate(name, path.parent)
        if parent is None:
            reader.fail(nodes["extends"], _not_found(name))
        if parent.resolve() in lineage:
            reader.fail(nodes["extends"], "this policy ends up extending itself. Extend a preset instead")
        named = "detectors" in values and values["detectors"].calibration
        values = _overlay(_load(parent, lineage), values, nodes)
        if named:  # It lies beside the file that names it, whichever file extends that.
            values["detectors"].calibration = str(path.parent / Path(named).expanduser())
    policy: Policy = reader.build(root, Policy, values)
    return policy


def _overlay(base: Policy, values: dict[str, Any], nodes: dict[str, yaml.Node]) -> dict[str, Any]:
    merged = msgspec.structs.asdict(base)
    for key, value in values.items():
        old = merged[key]
        if isinstance(value, tuple):
            value += old
        elif isinstance(value, dict):
            value = old | value
        elif isinstance(value, msgspec.Struct) and old is not None:
            given = reader.read_fields(nodes[key], type(value), key)
            fields = msgspec.structs.asdict(old)
            given |= {name: fields[name] | new for name, new in given.items() if isinstance(new, dict)}
            value = reader.build(nodes[key], type(value), fields | given)
        merged[key] = value
    return merged


def parse_yaml(path: Path) -> yaml.Node:
    try:
        with path.open("rb") as file:
            root: yaml.Node | None = yaml.compose(file, yaml.SafeLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f"{path}:{mark.line + 1}:{mark.column + 1}" if mark else path
        raise PolicyError(
            f"{place}: not YAML: {error.problem}. Indent with spaces, close brackets, and quote odd values"
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise PolicyError(f"{path}: cannot be read as YAML. Is it saved as UTF-8? ({error})") from None
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None
    if root is None:
        raise PolicyError(f"{path}:1:1: the policy is empty. Start with `extends: canonical`")
    return root
