"""The HTTP side of `mtree serve`: its routes, its limits and its errors."""

import asyncio
import contextlib
import json
import logging
from collections.abc import AsyncIterator
from typing import Any

import pydantic
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from tf_mtree.errors import InputError
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.serving.batcher import Batcher, Busy
from tf_mtree.serving.rest import Unavailable
from tf_mtree.serving.service import BadInstance, Question, Service
from tf_mtree.version import __version__

log = logging.getLogger(__name__)

MOST_INSTANCES = 10_000
_BATCH_BYTES = 2**16  # Requests are joined up to this, so that small ones share no long wait.
_WAITING_BODIES = 8  # The queue has room for so many of the largest requests,
_LEAST_QUEUE_BYTES = 2**20  # and for many small ones, however low the limit is.


class Body(pydantic.BaseModel, extra="forbid", strict=True):
    """A request for predictions."""

    instances: list[Any] = pydantic.Field(
        max_length=MOST_INSTANCES,
        description="Each is like a row of the training file, or is a text or a tree alone.",
    )
    probabilities: bool = pydantic.Field(False, description="Give them for each node too.")
    shares: bool = pydantic.Field(False, description="Give each node's part of a summed score.")


class Answer(pydantic.BaseModel):
    """A prediction for each example, in order, with the keys of `mtree predict`."""

    predictions: list[dict[str, Any]]


class Failure(pydantic.BaseModel):
    """What is wrong and, if one instance is, its position from 0."""

    error: str
    instance: int | None = None


_FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": description}
    for status, description in {
        400: "The body is no JSON object with `instances`.",
        413: "The body is too large, or has too many instances.",
        422: "An instance cannot be answered.",
        503: "The server is too busy, or its backend does not answer.",
    }.items()
}


class _Json(Response):
    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        # An error may quote half of a character, which this writes as JSON's own escape.
        return (json_line(content) + "\n").encode(errors="backslashreplace")


async def _failure(_: Request, error: Exception) -> Response:
    """The response for an error."""
    if isinstance(error, HTTPException):
        return _Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, Busy):
        cause = "too many requests are waiting. Try again soon."
        return _Json({"error": cause}, 503, {"Retry-After": "1"})
    if isinstance(error, Unavailable):  # The backend's address is for the log alone.
        log.error(str(error))
        return _Json({"error": error.cause}, 503)
    if isinstance(error, BadInstance):
        return _Json({"error": str(error), "instance": error.position}, 422)
    if isinstance(error, InputError):
        return _Json({"error": str(error)}, 422)
    return _Json({"error": "the server failed on this request. See its log."}, 500)


async def _read_body(request: Request, limit: int) -> bytearray:
    """Reads a body of up to `limit` bytes, also a chunked one, which states no length."""
    cause = f"the body is over {limit:,} bytes. Send less at once, or raise --max-body."
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, cause)
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > limit:
                raise HTTPException(413, cause)
    except ClientDisconnect:
        raise HTTPException(400, "the body is cut off.") from None
    return content


def _parse_body(content: bytearray) -> Question:
    """Parses a body as JSON whatever its content type, since `curl -d` calls all a form."""
    advice = 'Send {"instances": [...]}.'
    try:
        body = Body.model_validate(json.loads(content))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "too_long":
            cause = f"there are over {MOST_INSTANCES:,} instances. Send fewer at once."
            raise HTTPException(413, cause) from None
        cause = f"{first['loc'][0]}: {first['msg']}" if first["loc"] else "the body is no object"
        raise HTTPException(400, f"{cause}. {advice}") from None
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not valid JSON ({error}). {advice}") from None
    return Question(body.instances, body.probabilities, body.shares)


def build_app(service: Service, max_body: int) -> FastAPI:
    """The web app around a service. It refuses a body of over `max_body` bytes."""
    queue_size = max(_WAITING_BODIES * max_body, _LEAST_QUEUE_BYTES)
    batcher = Batcher(service.answer, _BATCH_BYTES, queue_size)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with contextlib.closing(batcher):
            yield

    app = FastAPI(
        title="mtree serve",
        version=__version__,
        redoc_url=None,
        lifespan=lifespan,
        exception_handlers=dict.fromkeys((HTTPException, Busy, InputError, Exception), _failure),
    )
    form = {"schema": Body.model_json_schema(), "example": {"instances": [service.sample()]}}

    @app.post(
        "/predict",
        response_model=Answer,
        responses=_FAILURES,
        openapi_extra={"requestBody": {"required": True, "content": {"application/json": form}}},
    )
    async def predict(request: Request) -> Response:
        """Answers all the instances, or none."""
        content = await _read_body(request, max_body)
        future = batcher.submit(_parse_body(content), len(content))
        return _Json({"predictions": await asyncio.wrap_future(future)})

    @app.get("/health", responses={503: _FAILURES[503]})
    def health() -> dict[str, str]:
        """Whether the model can answer. With a backend, that is asked too."""
        service.check()
        return {"status": "ok"}

    @app.get("/metadata")
    def metadata() -> Response:
        """The model's labels, its scores, and the versions that made it."""
        return _Json(service.metadata)

    return app
