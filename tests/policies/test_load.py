import re
from pathlib import Path

import pytest

from stegwarden.errors import PolicyError
from stegwarden.messages import Message
from stegwarden.policies.load import PRESETS, SHIPPED, load_policy, policy_hash

CLEAN = "extends: paraphrase\nrules:\n  - match: {agent: no}\n    action: block\n"


@pytest.mark.parametrize(
    ("text", "place", "hint"),
    [
        ("rulez: []", "1:1", "Did you mean `rules`?"),
        ("rules:\n  - action: parafrase", "2:13", "Did you mean `paraphrase`?"),
        ("rules:\n  - {action: pass, match: {chanel: message}}", "2:28", "Did you mean `channel`?"),
        ("rules:\n  - match: {}", "2:5", "needs `action`"),
        ("rules:\n- action: pass\n  limits: {measure: bound, bits: lots, per: kb}", "3:34", "whole number"),
        ("rules:\n- action: pass\n  limits: {measure: bound, bits: 1, per: weekly}", "3:42", "such as 30s"),
        ("rules:\n- {action: paraphrase, match: {direction: inbound}}", "2:12", "use canonicalize"),
        ("rules:\n- {action: block, match: {agent: '*'}}", "2:34", "leave `agent` out"),
        ("rules:\n- action: block\n  match:\n    agent:", "4:11", "leave it out"),
        ("rules:\n- {action: drop}", "2:12", "for reasoning alone"),
        ("rules:\n- {action: rederive, match: {channel: [reasoning, message]}}", "2:12", "reasoning alone"),
        ("rules:\n- {action: choose}", "2:12", "add `choose: {context: ...}`"),
        ("rules:\n- {action: choose, choose: {candidates: 4}}", "2:28", "in public words"),
        ("rules:\n- {action: pass, arguments: task}", "2:29", "only under `action: paraphrase`"),
        ("rules:\n- {action: pass, shadow: maybe}", "2:26", "true or false"),
        ("rules:\n- action: pass\n  limits: {measure: bound, bits: 1, per: kb, scope: run}", "3:53", "total"),
        ("models: {meter: litellm/gpt}", "1:17", "runs locally"),
        ("schemas: {tools: {a: {type: bool}}}", "1:18", "a: 'bool' is not a `type`"),
        ("schemas: {outputs: {a: {$ref: '#/b'}}}", "1:20", "not a place in this schema"),
        ("schemas: {tools: {a: &a {items: *a}}}", "1:22", "holds itself"),
        ("extends:", "1:9", "takes a single value"),
        ("extends: strct", "1:10", "Did you mean `strict`?"),
        ("extends: policy.yaml", "1:10", "extending itself"),
        ("version: 2", "1:10", "Expected one of: 1"),
        ("mode: monitor\nmode: enforce", "2:1", "given twice"),
        ("audit: {sample: 5}", "1:17", "from 0 up to 1"),
        ("audit: {pattern: '('}", "1:18", "not a regular expression"),
        ("upstream: api.openai.com", "1:11", "such as https://"),
        ("agents: {a: {key_env: sk-live-123}}", "1:23", "not a key"),
        ("rules:\n\t- action: pass", "2:1", "Indent with spaces"),
        ("", "1:1", "empty"),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_a_fix(policy_file, text, place, hint):
    path = policy_file(text)
    with pytest.raises(PolicyError) as caught:
        load_policy(path)
    assert str(caught.value).startswith(f"{path}:{place}: ")
    assert hint in str(caught.value)
    assert "sk-live" not in str(caught.value)


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n\r\n"), CLEAN.upper(), f"---\n{CLEAN}"]
)
def test_a_policy_as_people_save_it(policy_file, text):
    policy = load_policy(policy_file(text))
    assert policy == load_policy(policy_file(CLEAN))
    assert [policy.rule_for(Message("", agent=a), "reply").action for a in ("no", "yes")] == [
        "block",
        "paraphrase",
    ]


def test_a_policy_is_laid_over_the_one_that_it_extends(policy_file):
    policy_file({"extends": "strict", "models": {"sentinel": "a", "checker": "b"}}, "base.yaml")
    policy = load_policy(policy_file({"extends": "base.yaml", "models": {"sentinel": "c"}}))
    assert (policy.unchecked, policy.models.sentinel, policy.models.checker) == ("withhold", "c", "b")


def test_the_presets_differ():
    assert len({policy_hash(load_policy(name)) for name in PRESETS}) == 4


def test_the_examples_in_the_docs_load(policy_file):
    root = Path(__file__).parents[2]
    pages = [page.read_text(encoding="utf-8") for page in (root / "README.md", *root.glob("docs/*.md"))]
    examples = [block for page in pages for block in re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)]
    assert examples
    for example in examples:
        assert load_policy(policy_file(example)).rules


def test_the_default_preset_loads_by_a_relative_path(monkeypatch):
    monkeypatch.chdir(SHIPPED)
    assert load_policy("canonical.yaml") == load_policy("canonical")
