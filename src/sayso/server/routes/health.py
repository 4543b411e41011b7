"""The routes for operators: `/healthz`, `/readyz` and `/metrics`."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from sayso.records import Record
from sayso.runtime import ledger_of
from sayso.server import metrics
from sayso.server.access import Access, needing
from sayso.server.failures import documented

router = APIRouter(tags=["health"])


class Health(Record):
    status: Literal["ok"] = "ok"


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def check_health() -> Health:
    """The process answers. This needs no credential, and does not touch the ledger."""
    return Health()


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=documented(503))
async def check_readiness(request: Request) -> Health:
    """The Runtime is open and its ledger can be written. This needs no credential."""
    await ledger_of(request.app.state.sayso.runtime).check_ready()
    return Health()


@router.get("/metrics", response_class=PlainTextResponse, responses=documented(400, 401, 403, 429, 503))
async def get_metrics(access: Annotated[Access, needing("metrics")]) -> PlainTextResponse:
    """For Prometheus. The figures come from the ledger, so every server gives the same."""
    return PlainTextResponse(await access.read(metrics.render), media_type=CONTENT_TYPE_PLAIN_0_0_4)
