"""A trusted model at any provider that litellm knows. litellm finds the key in the environment."""

import asyncio
import functools
import importlib
import logging
import os
from typing import Any

from stegwarden.errors import ModelError
from stegwarden.models.interface import TooLong
from stegwarden.models.server import RemoteModel

_ENVIRONMENT = {
    "LITELLM_MODE": "PRODUCTION",  # Otherwise it loads any .env that it finds.
    # Otherwise it fetches tables from GitHub. Older releases do not know the first name.
    "LITELLM_OFFLINE_MODE": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}


@functools.cache
def import_litellm() -> Any:
    os.environ.update(_ENVIRONMENT)
    try:
        litellm: Any = importlib.import_module("litellm")
    except ImportError:
        raise ModelError("a litellm/ model needs litellm: pip install '.[litellm]'") from None
    litellm.suppress_debug_info = True  # It prints to stdout at each failure.
    litellm.disable_hf_tokenizer_download = True
    logging.getLogger("LiteLLM").disabled = True  # Its records quote prompts.
    return litellm


class ProviderModel(RemoteModel):
    """A trusted model that is called through litellm."""

    def __init__(self, name: str, timeout: float) -> None:
        """`name` is as litellm spells it: `PROVIDER/MODEL`."""
        super().__init__(name, timeout)
        self._timeout = timeout
        self._litellm: Any = None

    async def _send(self, request: dict[str, Any]) -> Any:
        # The import takes seconds, in which the event loop must go on serving.
        self._litellm = self._litellm or await asyncio.to_thread(import_litellm)
        try:
            async with asyncio.timeout(self._timeout):
                reply = await self._litellm.acompletion(
                    model=self._name,
                    timeout=self._timeout,
                    max_retries=0,
                    drop_params=True,  # Some models refuse a temperature.
                    **{"no-log": True},  # For callbacks that the host program has given litellm.
                    **request,
                )
        except self._litellm.ContextWindowExceededError:
            raise TooLong(f"the prompt does not fit the model {self._name}") from None
        except Exception as error:  # Its text may quote the prompt or the key.
            raise self._no_completion(error) from None
        return reply.model_dump()

    async def close(self) -> None:
        """litellm shares its connections across the process, and closes them at exit."""
