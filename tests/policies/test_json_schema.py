"""`policy schema`, judged by the jsonschema package."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from stegwarden.cli import main
from stegwarden.errors import PolicyError
from stegwarden.policies.load import load_policy

ROOT = Path(__file__).parents[2]


@pytest.fixture
def validator(capsys):
    assert main(["policy", "schema"]) == 0
    schema = json.loads(capsys.readouterr().out)
    kind = jsonschema.validators.validator_for(schema)
    kind.check_schema(schema)
    return kind(schema)


def test_it_accepts_the_presets_the_examples_and_the_docs(validator):
    files = [path for path in ROOT.glob("policies/**/*.yaml") if ".cases" not in path.suffixes]
    pages = [page.read_text(encoding="utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))]
    blocks = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    assert len(files) >= 8 and blocks
    for text in (*(path.read_text(encoding="utf-8") for path in files), *blocks):
        validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "rules: {action: block, match: {agent: 7}, limits: {measure: bound, bits: 0, per: kb}}",
        "rules: {action: pass, match: {channel: message}}",
        "protect: ORD-1\nrules:\naudit:\nagents: {a: }",
        "audit: {options: [yes, no], sample: 1}",
        "models: {sentinel: {url: 'http://localhost/v1', model: m}, meter: null}",
        "schemas: {tools: {f: {type: object, anything: [1]}}}",
    ],
)
def test_it_accepts_the_shorthand_that_the_reader_does(validator, policy_file, text):
    load_policy(policy_file(text))
    validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "rulez: []",
        "rules: [{action: pass, mach: {}}]",
        "rules: {action: pass, match: {chanel: message}}",
        "rules: [{action: parafrase}]",
        "rules: [{match: {}}]",
        "rules: [{action: pass, shadow: 3}]",
        "rules: [{action: pass, limits: [{measure: bound, bits: -1, per: kb}]}]",
        "agents: {a: {key: A_KEY}}",
        "models: {sentinel: {url: 'http://localhost/v1'}}",
        "audit: {sample: 2}",
        "retention: {days: 0}",
        "version: 2",
    ],
)
def test_it_rejects_what_the_reader_does(validator, policy_file, text):
    with pytest.raises(PolicyError):
        load_policy(policy_file(text))
    assert not validator.is_valid(yaml.safe_load(text))


def test_every_key_is_described(validator):
    sections = [validator.schema, *validator.schema["definitions"].values()]
    assert not [
        key for one in sections for key, value in one["properties"].items() if not value["description"]
    ]
