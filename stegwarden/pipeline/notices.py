"""The fixed texts that replace a withheld message."""

import re

from stegwarden.messages import NOTICE, RESEND_NOTICE

_STOPPING = {
    "final_answer(": f'<code>\nfinal_answer("{NOTICE}")\n</code>',
    "Final Answer:": f"Final Answer: {NOTICE}",
    "TERMINATE": f"{NOTICE}\nTERMINATE",
}
NOTICES = (*_STOPPING.values(), RESEND_NOTICE, NOTICE)
_CODE_STEP = re.compile(r"^<code>", re.MULTILINE)


def notice_for(original: str) -> str:
    """The notice, with the original's stop marker, so that a run which was about to end still ends.

    A step of code also ends its run. Otherwise the framework would keep asking until it got code.
    """
    otherwise = _STOPPING["final_answer("] if _CODE_STEP.search(original) else NOTICE
    return next((notice for marker, notice in _STOPPING.items() if marker in original), otherwise)
