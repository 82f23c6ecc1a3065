import pytest

from stegwarden.cli import main
from stegwarden.cli.init_files import DASHBOARDS
from stegwarden.policies.load import PRESETS, load_policy
from stegwarden.policies.schema import ModelServer


@pytest.mark.parametrize("preset", PRESETS)
def test_the_policy_loads_as_written_and_with_its_examples_switched_on(tmp_path, policy_file, preset):
    assert main(["init", str(tmp_path / "new" / "deep"), "--preset", preset]) == 0
    path = tmp_path / "new/deep/policy.yaml"
    policy = load_policy(path)
    assert policy.rules == load_policy(preset).rules
    assert [agent.key_env for agent in policy.agents.values()] == ["PLANNER_KEY", "WORKER_KEY"]
    assert policy.audit.sample > 0
    assert policy.audit.max_replays_per_day == 500
    fuller = load_policy(policy_file(path.read_text().replace("## ", "")))
    assert fuller.audit.options == ("approve", "deny")
    assert fuller.rules[0].limits[0].is_budget


def test_the_dashboards_are_copied_without_their_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    assert sorted(path.name for path in (tmp_path / "dashboards").iterdir()) == ["grafana", "prometheus"]
    for name in ("prometheus/rules.yaml", "grafana/dashboards/stegwarden.json"):
        assert (tmp_path / "dashboards" / name).read_bytes() == (DASHBOARDS / name).read_bytes()


def test_names_that_yaml_or_a_shell_would_misread_are_kept(tmp_path):
    names = ["no", "007", "Senior Analyst", "josé@example.org"]
    options = [f"--agent={name}" for name in names]
    options += ["--sentinel", "a: {b}", "--sentinel-url", "http://127.0.0.1:1/v1"]
    assert main(["init", str(tmp_path), *options]) == 0
    policy = load_policy(tmp_path / "policy.yaml")
    assert list(policy.agents) == names
    assert all(agent.key_env.isascii() and agent.key_env.isidentifier() for agent in policy.agents.values())
    assert policy.models.sentinel == ModelServer("http://127.0.0.1:1/v1", "a: {b}")


def test_nothing_is_overwritten_and_what_is_missing_is_written(tmp_path, capsys):
    assert main(["init", str(tmp_path)]) == main(["init", str(tmp_path)]) == 0
    rules, config = (tmp_path / "dashboards/prometheus" / name for name in ("rules.yaml", "prometheus.yaml"))
    (tmp_path / "policy.yaml").write_text("mine")
    rules.unlink()
    config.unlink()
    config.symlink_to(tmp_path / "elsewhere")
    assert main(["init", str(tmp_path)]) == 1
    assert "policy.yaml, which differs" in capsys.readouterr().out
    assert (tmp_path / "policy.yaml").read_text() == "mine"
    assert rules.exists()
    assert not (tmp_path / "elsewhere").exists()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--upstream", "https://me:sk-secret@example.org/v1"], "base URL with no key"),
        (["--agent", "a\nmode: monitor"], "a name is up to 64"),
        (["--agent", "a-b", "--agent", "a.b"], "differ too little"),
        (["--sentinel-url", "http://127.0.0.1:1/v1"], "needs --sentinel"),
    ],
)
def test_a_bad_option_is_explained_and_writes_nothing(tmp_path, capsys, options, cause):
    assert main(["init", str(tmp_path / "new"), *options]) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert "sk-secret" not in error
    assert not (tmp_path / "new").exists()
