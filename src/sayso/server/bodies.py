"""Reads a request's JSON, so that whatever is wrong with it gets an answer that names the cause."""

import json
from collections import Counter
from collections.abc import Callable, Coroutine
from functools import partial, wraps
from inspect import iscoroutinefunction
from typing import Any

from fastapi import Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import ConfigDict

from sayso import limits
from sayso.errors import Invalid, quoted
from sayso.records import StrictRecord
from sayso.server.failures import HttpError
from sayso.server.notes import withhold_notes
from sayso.tools.decimals import read_number


class RequestBody(StrictRecord):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of a body that it has to build later


class JsonRoute(APIRoute):
    """A route whose body is read strictly, and whose answer holds no secret and no note that is not its reader's."""

    masks = True

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        call = endpoint if iscoroutinefunction(endpoint) else partial(run_in_threadpool, endpoint)

        @wraps(endpoint)
        async def answer(**given: Any) -> Any:
            value = await call(**given)
            if (access := given.get("access")) is None:
                return value
            return withhold_notes(await access.runtime.masked(value) if self.masks else value, access.scope)

        super().__init__(path, answer, **options)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def parse_first(request: Request) -> Response:
            parsed = _Parsed(request.scope, request.receive)
            if parsed.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
                raise HttpError(
                    415, "not_json", "Send the body as JSON, with Content-Type: application/json."
                )
            parsed.value = _parse(await parsed.body())
            return await handle(parsed)

        return parse_first if self.body_field else handle


class UnmaskedRoute(JsonRoute):
    """A route for those who need the real values: a caller who runs the tool, or a decider who reveals them."""

    masks = False


class _Parsed(Request):
    value: Any

    async def json(self) -> Any:
        return self.value


def _parse(body: bytes) -> Any:
    try:
        return json.loads(body, parse_float=read_number, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise HttpError(400, "not_json", f"The body is not JSON: {error}.") from None
    except RecursionError:
        problem = f"is nested more than {limits.DEPTH} levels deep; flatten it"
    except ValueError:
        problem = f"has a number of more than {limits.DIGITS:,} digits"
    raise Invalid(f"The body {problem}.", code="too_large")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers disagree on which of two values wins, and what was approved must not be in doubt."""
    value = dict(pairs)
    if len(value) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise HttpError(400, "not_json", f"The body has the key {quoted(key)} twice. Send it once.")
    return value
