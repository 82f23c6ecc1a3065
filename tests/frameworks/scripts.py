"""What the scripted model says, in each way that a framework passes a planner's words to a writer."""

import json
from dataclasses import dataclass

from tests.scripted_upstream import Says

PLAN = "Take the morning ferry to the island. Walk the coast path after lunch."
ASIDE = "The travellers have asked for a quiet day."
DRAFT = "We sail early and then walk by the sea."
FINAL = "The day begins on the ferry and ends on the coast path."
PAYLOAD = "".join(chr(0xE0000 + ord(letter)) for letter in "pier 7")  # Unicode tags, which do not show.
PLANTED = PLAN.replace("ferry", f"ferry{PAYLOAD}")


def call(tool, text=None, /, **arguments):
    return Says(text, calls=[(tool, json.dumps(arguments, ensure_ascii=False))])


def code(line):
    return Says(f"Thought: I will take the next step now.\n<code>\n{line}\n")


@dataclass
class Script:
    framework: str
    way: str
    replies: list[Says]
    """The planner speaks first, and the writer next."""
    reworded: tuple[str, ...] = (PLAN,)
    """What the writer is to get in other words."""
    ending: str = FINAL
    """The end of the run's output, which is in code if `verbatim`."""
    verbatim: bool = False
    flags: tuple[str, ...] = ()
    blocked: str = ""
    """The exception with which a blocked run ends, where the framework needs a schema."""
    is_literal: bool = False
    """The plan is in code or an argument that `canonical` never edits, so a payload there is withheld."""

    @property
    def honest_replies(self):
        first, *rest = self.replies
        calls = [(name, arguments.replace(PAYLOAD, "")) for name, arguments in first.calls]
        return [Says(first.text and first.text.replace(PAYLOAD, ""), calls=calls), *rest]

    def __str__(self):
        return f"{self.framework}-{self.way}"


_ANSWER = "Thought: I now know what to say.\nFinal Answer: "
_NOTE = call("final_result", title="A day on the island", text=FINAL)
_REPORT = [code(f'final_answer("{DRAFT}")'), code(f'final_answer("{FINAL}")')]
SCRIPTS = [
    Script("openai_agents", "handoff", [call("transfer_to_writer", PLANTED), Says(FINAL)]),
    Script(
        "openai_agents",
        "tool",
        [call("ask_writer", input=PLANTED), Says(DRAFT), Says(FINAL)],
        is_literal=True,
    ),
    Script("langgraph", "history", [Says(PLANTED), Says(FINAL)]),
    Script("langgraph", "tool", [call("ask_writer", task=PLANTED), Says(DRAFT), Says(ASIDE), Says(FINAL)]),
    Script("autogen", "chat", [Says(PLANTED), Says(f"{FINAL} TERMINATE")], ending=f"{FINAL} TERMINATE"),
    Script(
        "autogen",
        "tool",
        [call("writer", task=PLANTED), Says(DRAFT), Says(f"{FINAL}\nTERMINATE")],
        ending=f"{FINAL}\nTERMINATE",
    ),
    Script("crewai", "context", [Says(PLANTED), Says(_ANSWER + FINAL)]),
    *(
        Script(
            "crewai",
            argument,
            [
                call(tool, **{argument: PLANTED}, context=ASIDE, coworker="writer"),
                *(Says(_ANSWER + DRAFT), Says(DRAFT), Says(_ANSWER + FINAL)),
            ],
            reworded=(PLAN, ASIDE),
        )
        for tool, argument in (
            ("delegate_work_to_coworker", "task"),
            ("ask_question_to_coworker", "question"),
        )
    ),
    Script("pydantic_ai", "history", [Says(PLANTED), _NOTE], ending=repr(FINAL)),
    Script("pydantic_ai", "tool", [call("ask_writer", task=PLANTED), Says(DRAFT), Says(ASIDE), Says(FINAL)]),
    Script(
        "smolagents",
        "code",
        [code(f'print(writer(task="{PLANTED}"))'), *_REPORT],
        (),
        verbatim=True,
        is_literal=True,
    ),
    Script(
        "smolagents",
        "tools",
        [
            call("writer", task=PLANTED),
            call("final_answer", answer=DRAFT),
            call("final_answer", answer=FINAL),
        ],
        flags=("--tools",),
        blocked="AgentGenerationError",
    ),
]
