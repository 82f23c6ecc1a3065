"""Under `paraphrase`, Claude Code's files stay exact. The scripted paraphraser changes all it is given."""

import json

from stegwarden.paraphrasers.result import Rewrite
from stegwarden.paraphrasers.rewrite import Paraphraser
from tests.clients.script import call, play, say

OLD = "High water is at noon, so we can't leave the harbour before then.  Bring a coat."
NEW = "Frankly, high water is at dusk, and it's really important that we're on time."
NOTES = f"# Notes for the crew\n\n{NEW}\n\n- {OLD}\n"


async def test_read_edit_and_write(run, packages, serve, upstream, project, scripted_models, monkeypatch):
    async def paraphrase(self, text, *_):
        return Rewrite(text.upper(), "", reworded=1)

    monkeypatch.setattr(Paraphraser, "paraphrase", paraphrase)
    proxy = await serve({"extends": "paraphrase", **scripted_models})
    tides = project / "tides.txt"
    tides.write_text(f"{OLD}\n")
    play(
        upstream,
        call("Read", {"file_path": str(tides)}),
        call("Edit", {"file_path": str(tides), "old_string": OLD, "new_string": NEW}),
        call("Write", {"file_path": str(project / "NOTES"), "content": NOTES}),
        say("Both files are as you asked."),
    )
    output = await run(
        *("node", packages / "node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"),
        *("--print", "Move high water to dusk.", "--output-format=json", "--allowedTools=Read,Edit,Write"),
        ANTHROPIC_BASE_URL=f"{proxy.url}/agents/claude",
        ANTHROPIC_API_KEY="sk-scripted",
    )
    assert json.loads(output)["result"] == "BOTH FILES ARE AS YOU ASKED."
    assert (tides.read_text(), (project / "NOTES").read_text()) == (f"{NEW}\n", NOTES)
