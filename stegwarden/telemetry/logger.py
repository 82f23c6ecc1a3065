"""The process log, which is one JSON object a line."""

import time
import traceback
from typing import BinaryIO

import msgspec
import structlog

from stegwarden.errors import ModelError, StateError
from stegwarden.wire.errors import ApiError

Logger = structlog.typing.FilteringBoundLogger


def json_logger(file: BinaryIO) -> Logger:
    def render(_: object, level: str, event: structlog.typing.EventDict) -> bytes:
        return msgspec.json.encode({"time": round(time.time(), 3), "level": level, **event})

    wrapper = structlog.make_filtering_bound_logger("info")
    logger: Logger = structlog.wrap_logger(structlog.BytesLogger(file), [render], wrapper).bind()
    return logger


def report_failure(log: Logger, failure: Exception) -> ApiError:
    """Log the cause of a failure for the operator, and return an error in fixed words for the agent."""
    if isinstance(failure, ApiError):
        return failure
    if isinstance(failure, ModelError | StateError):
        part = "model" if isinstance(failure, ModelError) else "state"
        log.error(f"{part}_unavailable", cause=str(failure))
        message = f"stegwarden's {part} is unavailable, so nothing is delivered. Try again."
        return ApiError(503, f"{part}_unavailable", message, retry=None)
    # The exception's own text is left out: it may quote a header or a body.
    log.error("internal_error", kind=type(failure).__name__, at=traceback.format_tb(failure.__traceback__))
    return ApiError(
        500,
        "internal_error",
        "stegwarden failed, so nothing is delivered. The log of its process says where.",
    )
