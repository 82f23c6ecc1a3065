"""The `routes` section of a policy."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from stegwarden.policies.validation import InvalidSetting, check_url, check_variable

# What a `*` matches may end up in a URL, and litellm takes some models' names for addresses.
_WILD = re.compile(r"(?!.*(?:\.\.|//|https?:))[A-Za-z0-9_.:@+/-]{0,200}", re.IGNORECASE)
_PROVIDER = re.compile(r"[a-z][a-z0-9_-]*")
_NOT_PARAMS = {"model": "name", "api_base": "url", "base_url": "url", "api_key": "key_env"}


class Route(Struct):
    """Sends the requests for some models to an upstream other than the default."""

    model: Annotated[
        str, Meta(description="The model's name in a request, in which one `*` stands for any text.")
    ]
    url: Annotated[
        str | None,
        Meta(
            description="The base URL of a server that speaks the request's wire format or, with `provider`, "
            "that provider's."
        ),
    ] = None
    provider: Annotated[
        str | None,
        Meta(
            description="litellm's name for a provider, such as bedrock or gemini. litellm then translates "
            "the call."
        ),
    ] = None
    name: Annotated[
        str | None,
        Meta(
            description="The model's name upstream, if it differs. A `*` here is what the `*` of `model` "
            "matched."
        ),
    ] = None
    key_env: Annotated[
        str | None, Meta(description="The environment variable that holds this upstream's key.")
    ] = None
    params: Annotated[
        dict[str, Any],
        Meta(description="More arguments for litellm, such as api_version or aws_region_name."),
    ] = {}

    def __post_init__(self) -> None:
        check_url("url", self.url)
        check_variable("key_env", self.key_env)
        if not self.model or self.model.count("*") > 1:
            raise InvalidSetting("model", "expected a model's name, with one `*` at most")
        if not self.url and not self.provider:
            raise InvalidSetting("model", "say where this model is: add `url` or `provider`")
        if self.provider is not None:
            self.provider = self.provider.lower()
            if not _PROVIDER.fullmatch(self.provider):
                raise InvalidSetting(
                    "provider", "expected the provider alone, such as gemini. The rest is `name`"
                )
        if self.name is not None and (not self.name or self.name.count("*") > self.model.count("*")):
            raise InvalidSetting("name", "expected a model's name, with a `*` only if `model` has one")
        if self.params and not self.provider:
            raise InvalidSetting("params", "these are arguments for litellm: add `provider`, or delete them")
        for key in self.params.keys() & _NOT_PARAMS.keys():
            raise InvalidSetting("params", f"give `{key}` as the route's `{_NOT_PARAMS[key]}`")

    def upstream_name(self, model: str) -> str | None:
        """None if the route is not for this model. Raises ValueError if it is, and the name is not safe."""
        start, star, end = self.model.partition("*")
        if not star:
            return (self.name or model) if model == self.model else None
        if not model.startswith(start) or not model[len(start) :].endswith(end):
            return None
        name = (self.name or self.model).replace("*", wild := model[len(start) : len(model) - len(end)])
        if name != self.name and not _WILD.fullmatch(wild):
            raise ValueError("not a model's name")
        return name
