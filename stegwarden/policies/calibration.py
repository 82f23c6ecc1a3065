"""The file that `stegwarden calibrate` writes and a policy names."""

import codecs
from pathlib import Path
from typing import Annotated

import msgspec

from stegwarden.errors import PolicyError
from stegwarden.policies.schema import Policy

VERSION = 1


class _Versioned(msgspec.Struct):
    version: int


class Calibration(_Versioned):
    """Detectors' thresholds, learnt from a sample of honest messages."""

    messages: int
    false_alarms: float
    """The rate to expect on traffic like those messages, over all detectors together."""
    thresholds: dict[str, Annotated[float, msgspec.Meta(ge=0)]]
    models: dict[str, str] = {}
    """For each detector that asks a model, the one whose scores these were."""


def models_of(policy: Policy) -> dict[str, str]:
    """The model of each detector in use that needs one. Its key under `models` is the detector's name."""
    return {name: model for name in policy.detectors.use if (model := getattr(policy.models, name, None))}


def read_calibration(path: Path) -> Calibration:
    try:
        data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        if (version := msgspec.json.decode(data, type=_Versioned).version) != VERSION:
            raise PolicyError(
                f"{path} is a calibration of version {version}, and this release reads {VERSION}"
            )
        return msgspec.json.decode(data, type=Calibration)
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}. `stegwarden calibrate` writes this file") from None
    except ValueError as error:
        raise PolicyError(f"{path} is not a calibration: {error}") from None


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Replace the file atomically, since a running proxy may read it at any moment."""
    path = path.resolve()
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(calibration)) + b"\n")
    partial.replace(path)


def with_calibration(policy: Policy, path: Path) -> Policy:
    """The policy with the file's thresholds in it, so that they count towards its hash."""
    calibration = read_calibration(path)
    section = policy.detectors
    models = models_of(policy)
    for name in section.use:
        if name in section.thresholds:
            continue
        if name not in calibration.thresholds:
            raise PolicyError(f"{path} has no threshold for `{name}`. Run `stegwarden calibrate` again")
        if calibration.models.get(name) != models.get(name):
            raise PolicyError(
                f"{path} was made with another `models.{name}`. Run `stegwarden calibrate` again"
            )
    learnt = {name: value for name, value in calibration.thresholds.items() if name in section.use}
    section = msgspec.structs.replace(section, calibration=path.name, thresholds=learnt | section.thresholds)
    return msgspec.structs.replace(policy, detectors=section)
