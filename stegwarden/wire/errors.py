"""The errors that agents are sent, and those that reading a body raises."""

import re

from stegwarden.wire.codec import Json

_IS_NAME = re.compile(r"[a-z][a-z0-9_.]{0,63}").fullmatch


class ApiError(Exception):
    """An error for the agent. Frameworks paste these into prompts, so the text is never a model's."""

    def __init__(self, status: int, code: str, message: str, *, retry: bool | None = False) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry = retry
        self.headers: dict[str, str] = {}
        self.param: str | None = None
        """The request's field that is at fault."""
        self.is_logged = False
        """Its cause is in the decision log already."""

    def body(self) -> Json:
        """The error as OpenAI writes one."""
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}


class TooLarge(ValueError):
    """A body is past a limit, which the text names."""


class UpstreamFailed(Exception):
    """The upstream reported an error inside a reply that began well."""


def unreadable_request(error: Exception) -> ApiError:
    """The answer to a request whose body could not be taken apart."""
    if isinstance(error, TooLarge):
        return ApiError(413, "request_too_large", f"The request is too large: {error}. Send less.")
    cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    if isinstance(error, RecursionError):
        cause = "it is nested too deeply"
    return ApiError(400, "invalid_request", f"stegwarden cannot read this request: {cause}")


def safe_name(name: object) -> str:
    """The name of a type or a field, if it looks like one. Only such a name is quoted, or used as a label."""
    return name if type(name) is str and _IS_NAME(name) else "other"


def provider_tools_refused(kinds: list[str]) -> ApiError:
    names = ", ".join(f"`{name}`" for name in list(dict.fromkeys(map(safe_name, kinds)))[:8])
    return ApiError(
        400,
        "unsupported_by_policy",
        f"The policy refuses tools that the provider runs, since it cannot check their calls: {names}. "
        'Turn them off in the client. For `web_search` in Codex, set web_search = "disabled".',
    )


def undeliverable(what: str) -> ApiError:
    return ApiError(
        502,
        "unsupported_reply",
        f"The upstream's reply holds {what}, so it is not delivered. Turn that feature off in the client.",
    )


def asks_too_much(field: str) -> ApiError:
    return ApiError(
        400,
        "unsupported_by_policy",
        f"stegwarden refuses `{field}`, since what it adds to a reply could give away text that the policy "
        "changes or withholds. Leave it out of the request.",
    )


def compaction_refused() -> ApiError:
    return ApiError(
        400,
        "unsupported_by_policy",
        "The policy refuses compaction by the provider, since it cannot check a sealed summary. Have the "
        "client write its own summary. Codex does that with a custom `model_provider`.",
    )


def uninspectable(field: str) -> ApiError:
    return ApiError(
        400,
        "unsupported_by_policy",
        f"stegwarden refuses `{field}`, since it cannot inspect that. Send the whole conversation, as text.",
    )
