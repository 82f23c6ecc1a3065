"""Telling a model's thinking from its answer, in a chat completion."""

from typing import Any

_END = "</think>"


def has_thought(reply: Any) -> bool:
    message = reply["choices"][0]["message"]
    details = (reply.get("usage") or {}).get("completion_tokens_details") or {}
    return bool(
        message.get("reasoning_content")
        or message.get("reasoning")
        or details.get("reasoning_tokens")
        or str(message.get("content")).lstrip().startswith("<think>")
    )


def answer_in(text: str) -> str:
    """Some servers leave the thinking in the text, with or without its opening tag."""
    _, end, answer = text.partition(_END)
    if end:
        return answer.lstrip()
    return "" if text.lstrip().startswith("<think>") else text


def answer_tokens(positions: list[Any]) -> list[Any]:
    """The entries of `logprobs.content` that come after the thinking."""
    ends = (place + 1 for place, position in enumerate(positions) if _END in position["token"])
    return positions[next(ends, 0) :]
