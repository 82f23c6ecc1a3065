"""What the presets and notices do for each framework, without the framework."""

import json

import pytest

from stegwarden import Warden
from stegwarden.messages import NOTICE
from stegwarden.pipeline.notices import notice_for


@pytest.mark.parametrize("preset", ["paraphrase", "strict"])
def test_prose_for_another_agent_is_reworded_and_the_rest_is_not(preset, policy_file, scripted_models):
    with Warden(policy_file({"extends": preset, **scripted_models})) as warden:
        for tool, prose, data in (
            ("task", "description", "subagent_type"),
            ("final_answer", "answer", "path"),
            ("delegate_work_to_coworker", "context", "coworker"),
        ):
            call = json.dumps({prose: "Clearly so.", data: "Clearly so."})
            delivered = warden.inspect(call, channel="tool_call", tool=tool).delivered
            assert json.loads(delivered) == {prose: "Plainly so.", data: "Clearly so."}


def test_a_blocked_step_of_code_ends_its_run():
    assert f'final_answer("{NOTICE}")' in notice_for("Thought: look it up.\n<code>\nprint(search('tides'))\n")
    assert notice_for("Put it in a <code> element.") == NOTICE
