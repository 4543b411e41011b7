"""The query parameters that filter runs, which History's list and the exports share."""

from typing import Annotated

from fastapi import Depends, Query

from sayso.ledger.search import RunFilter
from sayso.records import DecisionType, RunStatus

_MOMENT = "a day or a time in ISO 8601, which is in UTC unless it names a zone"


async def _run_filter(
    run: str | None = None,
    thread: str | None = None,
    status: RunStatus | None = None,
    agent: Annotated[str | None, Query(description="It may have been removed since.")] = None,
    tool: Annotated[str | None, Query(description="The run has a call of this tool or worker.")] = None,
    decision: Annotated[DecisionType | None, Query(description="That call got this decision.")] = None,
    decided_by: Annotated[str | None, Query(description="This person made that decision.")] = None,
    search: Annotated[str | None, Query(description="The run holds all of these words.")] = None,
    since: Annotated[str | None, Query(description=f"The run started no earlier: {_MOMENT}.")] = None,
    until: Annotated[
        str | None, Query(description="The run started before this time, or by the end of this day.")
    ] = None,
) -> RunFilter:
    return RunFilter.of(**locals())


Filtered = Annotated[RunFilter, Depends(_run_filter)]
