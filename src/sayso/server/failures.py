"""Turns any error of a request into a JSON answer of one shape, with the HTTP status that fits it."""

import logging
from collections.abc import Mapping
from typing import Any, get_args

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from sayso.errors import (
    ConfigError,
    Conflict,
    Forbidden,
    Invalid,
    LedgerError,
    NotFound,
    SaysoError,
    TooMany,
    quoted,
)
from sayso.limits import mend
from sayso.records import DecisionType, Problem, Record
from sayso.server import bounds

logger = logging.getLogger("sayso")

_BY_KIND = {Invalid: 422, ConfigError: 422, NotFound: 404, Conflict: 409, Forbidden: 403, LedgerError: 503}
_BY_CODE = {"closed": 503, "too_large": 413}
_PROBLEMS_SHOWN = 20
_A_DECISION = f"must be one of {', '.join(get_args(DecisionType))}"
_IN_PLAIN_WORDS = {
    "missing": "is required",
    "extra_forbidden": "is not a field of this request",
    "model_attributes_type": "must be a JSON object",
    "union_tag_invalid": _A_DECISION,
    "union_tag_not_found": _A_DECISION,
}
"""Messages that replace pydantic's, where those describe its own workings."""


class ErrorBody(Record):
    """`code` is stable. `fields` maps the dotted path of a bad value to what is wrong with it."""

    error: Problem


class HttpError(SaysoError):
    """A failure that exists only over HTTP."""

    def __init__(self, status: int, code: str, message: str, headers: Mapping[str, str] | None = None):
        super().__init__(message, code=code)
        self.status = status
        self.headers = headers


async def handle(request: Request, error: Exception) -> JSONResponse:
    """The answer to a request that raised `error`."""
    match error:
        case RequestValidationError():
            error = _invalid(error)
        case HTTPException():
            error = _refusal(request, error)
    error = for_clients(error)
    if isinstance(error, HttpError):
        return JSONResponse({"error": error.to_json()}, error.status, error.headers)
    if isinstance(error, TooMany):
        return JSONResponse({"error": error.to_json()}, 429, {"Retry-After": str(error.retry_after)})
    by_kind = (status for kind, status in _BY_KIND.items() if isinstance(error, kind))
    return JSONResponse({"error": error.to_json()}, _BY_CODE.get(error.code) or next(by_kind, 500))


def for_clients(error: Exception) -> SaysoError:
    """The error without what is only for the server's log, such as where the ledger is."""
    if isinstance(error, LedgerError):
        logger.warning("%s", error)
        return LedgerError("The ledger cannot be reached. Try again; the server's log has the cause.")
    if isinstance(error, SaysoError):
        return error
    return SaysoError("The server failed. Its log has the cause.", code="internal")


def _invalid(error: RequestValidationError) -> Invalid:
    fields: dict[str, str] = {}
    for each in error.errors()[:_PROBLEMS_SHOWN]:
        place, *path = each["loc"]
        if path and isinstance(error.body, dict) and path[0] == error.body.get("type") != "type":
            path = path[1:]  # pydantic names the member of the union first
        field = "type" if each["type"].startswith("union_tag") else ".".join(map(str, path)) or place
        fields.setdefault(mend(field[:200]), _IN_PLAIN_WORDS.get(each["type"]) or mend(each["msg"][:300]))
    return Invalid("; ".join(f"{field}: {problem}" for field, problem in fields.items()) + ".", fields=fields)


def _refusal(request: Request, error: HTTPException) -> HttpError:
    path = quoted(request.scope["path"])
    code, message = {
        401: ("unauthenticated", error.detail),  # these two come from an application's own `authenticate`
        403: ("forbidden", error.detail),
        404: ("not_found", f"Nothing is served at {path}. /docs lists the routes."),
        405: ("method_not_allowed", f"{path} does not take {request.method}. /docs lists the routes."),
    }.get(error.status_code, ("invalid", error.detail))
    return HttpError(error.status_code, code, str(message), error.headers)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """The OpenAPI description of these error statuses, for a route's `responses`."""
    meanings = {
        400: "The body is not JSON, or the Host is not this server's.",
        401: "No valid credential.",
        403: "The credential may not do this.",
        404: "It does not exist, or the credential may not see it.",
        409: "Too late or too early, for example because someone else decided first.",
        413: f"Past a limit on size or nesting. A body takes {bounds.BODY_SIZE:,} bytes.",
        415: "The body is not sent as application/json.",
        422: "A value is wrong. `fields` says which.",
        429: "Past a limit on sign-ins, requests, streams, waits or open calls. Retry-After says for how long.",
        503: "The ledger cannot be reached.",
    }
    return {status: {"model": ErrorBody, "description": meanings[status]} for status in statuses}
