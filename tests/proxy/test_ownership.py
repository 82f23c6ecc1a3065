"""With no agent keys, a name is only a claim. It opens nothing of another caller's, and no admin route."""

import json
import stat

import pytest

from stegwarden.cli import main
from stegwarden.state.sqlite import FILE

FIRST, SECOND = {"Authorization": "Bearer sk-first-key"}, {"Authorization": "Bearer sk-second-key"}
VAULT = {"rules": [{"match": {"agent": "vault", "channel": "message"}, "action": "block"}]}


@pytest.mark.parametrize("other", [SECOND, {}, SECOND | {"x-api-key": "sk-first-key"}])
async def test_a_stored_conversation_belongs_to_its_key(serve, upstream, tmp_path, other):
    proxy = await serve(state=tmp_path / "state")
    previous = json.loads((await proxy.ask("responses", "The code is 7.", headers=FIRST)).data)["id"]
    replies = [await proxy.ask("responses", headers=h, previous_response_id=previous) for h in (other, FIRST)]
    assert [reply.status for reply in replies] == [400, 200]
    assert len(upstream.requests) == 2
    assert not any(b"sk-first" in path.read_bytes() for path in (tmp_path / "state").glob(f"{FILE}*"))


async def test_signed_reasoning_and_call_ids_belong_to_their_key(serve, upstream):
    proxy = await serve()
    upstream.say(reasoning="Hm.", blob="YmxvYg==", calls=[("f", "{}")])
    output = json.loads((await proxy.ask("responses", headers=FIRST)).data)["output"]
    for headers, is_own in ((FIRST, True), (SECOND, False), (FIRST, True)):
        await proxy.ask("responses", output, headers=headers)
        sent = upstream.requests[-1].body
        assert (b"YmxvYg==" in sent, b'"up_0"' in sent) == (is_own, is_own)


@pytest.mark.parametrize(("path", "allowed"), [("/gap/reset", 404), ("/gap/labels", 200)])
async def test_a_change_needs_the_token_in_the_states_folder(serve, tmp_path, path, allowed):
    proxy = await serve(state=tmp_path / "state")
    file = tmp_path / "state/admin.token"
    token = file.read_text().strip()
    body = {"sender": "a", "receiver": "b", "request": "r", "outcome": "deny"}
    statuses = []
    for sent in (None, "", "é", token[:-1], token):
        headers = {} if sent is None else {"Authorization": f"Bearer {sent}"}
        async with proxy.session.post(proxy.running.admin_url + path, json=body, headers=headers) as reply:
            statuses.append(reply.status)
    assert statuses == [401] * 4 + [allowed]
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and token.encode() not in proxy.log.getvalue()
    await proxy.stack.aclose()
    assert (await serve(state=tmp_path / "state")).running.admin_token == token


async def test_the_environments_token_is_not_stored(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("STEGWARDEN_ADMIN_TOKEN", "operator")
    assert (await serve(state=tmp_path / "state")).running.admin_token == "operator"
    assert not (tmp_path / "state/admin.token").exists()


async def test_a_rule_for_a_claimed_name_says_at_start_that_keys_are_needed(serve, monkeypatch):
    monkeypatch.setenv("KEY", "sk-vault")
    policies = VAULT, VAULT | {"agents": {"vault": {"key_env": "KEY"}}}, "canonical"
    logs = [(await serve(policy)).log.getvalue() for policy in policies]
    assert [b"keys_needed" in log and b"key_env" in log for log in logs] == [True, False, False]


def test_policy_check_names_the_channels_with_no_limit(policy_file, capsys):
    limit = {"measure": "bound", "bits": 99, "per": "total"}
    rules = [
        {"match": {"gap_alarm": True}, "action": "block"},
        {"match": {"agent": "coder", "tool": "write"}, "action": "pass"},
        {"match": {"agent": "coder"}, "action": "pass", "limits": [limit]},
    ]
    assert main(["policy", "check", str(policy_file({"rules": rules + VAULT["rules"]}))]) == 0
    *_, coder, vault, other, warning = capsys.readouterr().out.splitlines()
    assert (coder, vault) == ("  coder: tool_call", "  vault: reasoning, tool_call")
    assert other == "  any other caller: message, reasoning, tool_call"
    assert warning.startswith("warning: the rules for coder, vault protect nothing until agents have keys")
