import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from dashboards.source.build import FOLDER, files
from stegwarden.gap.live.metrics import SKIPPED
from stegwarden.telemetry.metrics import UNINSPECTED

RULES = yaml.safe_load((FOLDER / "prometheus/rules.yaml").read_bytes())["groups"][0]["rules"]
CASES = Path(__file__).with_name("rules.test.yaml")
RUNBOOK = FOLDER.parent / "docs/alerts.md"


def test_the_committed_files_are_those_that_the_source_gives():
    committed = {name: (FOLDER / name).read_text(encoding="utf-8") for name in files()}
    assert committed == files(), "run: python -m dashboards.source.build"


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_each_alert_has_a_runbook_entry_and_a_case(rule):
    assert rule["annotations"]["runbook"] == f"docs/alerts.md#{rule['alert'].lower()}"
    assert f"\n### {rule['alert']}\n" in RUNBOOK.read_text(encoding="utf-8")
    assert rule["alert"] in CASES.read_text(encoding="utf-8")
    assert len(rule["alert"]) <= 40  # It is also the rule's uid in Grafana.


def test_the_runbook_explains_each_reason():
    named = set(re.findall(r"`(\w+)`", RUNBOOK.read_text(encoding="utf-8")))
    assert {*SKIPPED, *UNINSPECTED} - named == set()


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
@pytest.mark.parametrize(
    "command", [("test", "rules", CASES), ("check", "config", FOLDER / "prometheus/prometheus.yaml")]
)
def test_promtool_accepts_the_rules(command):
    done = subprocess.run(["promtool", *command], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")
def test_the_compose_file_is_valid_and_keeps_agents_from_the_counters(tmp_path):
    shutil.copy(FOLDER.parent / "compose.yaml", tmp_path)
    (tmp_path / ".env").write_text("GRAFANA_PASSWORD=x\nALERT_WEBHOOK_URL=http://127.0.0.1/\n")
    command = ["docker-compose", "config", "--format=json"]
    stack = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=60))
    services, networks = stack["services"], stack["networks"]

    def address(service):
        return services[service]["networks"]["admin"]["ipv4_address"]

    assert [name for name, service in services.items() if "agents" in service["networks"]] == ["proxy"]
    assert f"--admin-host={address('proxy')}" in services["proxy"]["command"]
    assert f"--web.listen-address={address('alertmanager')}:9093" in services["alertmanager"]["command"]
    assert list(services["prometheus"]["networks"]) == ["admin"]
    for target in (f"{address('proxy')}:8788", f"{address('alertmanager')}:9093"):
        assert target in stack["configs"]["prometheus"]["content"]
    published = [port for service in services.values() for port in service.get("ports", ())]
    assert {(p["host_ip"], p["target"]) for p in published} == {("127.0.0.1", 8787), ("127.0.0.1", 3000)}
    for name in ("agents", "admin"):
        assert networks[name]["internal"]
        assert list(networks[name]["driver_opts"].values()) == ["isolated"]
    mounts = [Path(mount["source"]) for service in services.values() for mount in service["volumes"]]
    shipped = [path.relative_to(tmp_path) for path in mounts if "dashboards" in path.parts]
    assert shipped
    assert all((FOLDER.parent / path).exists() for path in shipped)
