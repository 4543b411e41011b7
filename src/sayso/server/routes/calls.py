"""The calls of external agents. A caller proposes, claims and reports its own calls here, and sees no others."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any, Self

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import ConfigDict, Field, StrictBool, model_validator
from pydantic_core import PydanticCustomError

from sayso import limits
from sayso.errors import Conflict, Forbidden, Invalid, NotFound, quoted
from sayso.gate import external
from sayso.gate.caller import CLAIM_SECONDS, CallRequest, ExternalCall, unless
from sayso.gate.external import ExternalGate
from sayso.ledger.transaction import new_id
from sayso.records import Record
from sayso.runtime import external_agent_of, offer_for_review
from sayso.server import bounds
from sayso.server.access import Access, needing
from sayso.server.bodies import RequestBody, UnmaskedRoute
from sayso.server.failures import documented
from sayso.server.identity import require
from sayso.tools.decimals import keep_digits
from sayso.tools.results import to_json
from sayso.tools.tool import Result, Unknown


async def _no_other_parameters(request: Request) -> None:
    known = ("wait",) if request.method == "GET" else ()
    for name in request.query_params:
        if name not in known:
            problem = "is not a query parameter of this route"
            raise Invalid(f"{quoted(name)} {problem}.", fields={limits.mend(name[:200]): problem})


ExternalCaller = Annotated[Access, needing("caller")]
router = APIRouter(
    prefix="/calls", tags=["calls"], route_class=UnmaskedRoute, dependencies=[Depends(_no_other_parameters)]
)
_WITH_A_BODY = documented(404, 409, 413, 415)

ClaimName = Annotated[str, Field(pattern="^[ -~]+$", max_length=limits.NAME_SIZE)]
Seconds = Annotated[
    float, Field(gt=0, le=bounds.CLAIM_SECONDS, strict=True, description="How long the claim lasts from now.")
]


class NewClaim(RequestBody):
    claim: ClaimName | None = None
    """A name of your own makes the request safe to send again. Without one, the server picks it."""
    seconds: Seconds = CLAIM_SECONDS
    report: StrictBool = True
    """False says that no result may follow. If the claim then lapses, the call is `released` and nobody is asked."""


class NewCall(CallRequest, NewClaim):
    """With a `claim`, a call that the policy allows is claimed at once, and the answer repeats that claim."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"agent": "support", "name": "refund", "args": {"amount": 500}}]}
    )

    agent: str


class ClaimRequest(NewClaim):
    converted: dict[str, Any] | None = None
    """The approved arguments as the tool reads them. If that changes them, they go back to a person."""


class Claimed(Record):
    """Run this, once."""

    claim: str
    name: str
    args: dict[str, Any]


class Renewal(RequestBody):
    claim: ClaimName
    seconds: Seconds = CLAIM_SECONDS


class Report(RequestBody):
    """What came of the tool: exactly one of `result`, `error` and `unknown`."""

    claim: ClaimName
    result: Any = None
    error: Any = None
    unknown: str | StrictBool | None = None
    """Why it is not known whether the tool took effect, or just true. A person is asked."""
    timed_out: StrictBool = False
    """With `unknown`: the tool timed out, which for an idempotent tool is only an error."""

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        # A tool may return null, and some clients send null for whatever they leave out.
        said = [self.result is not None, self.error is not None, self.unknown not in (None, False)]
        if sum(said) > 1 or not (any(said) or "result" in self.model_fields_set):
            raise PydanticCustomError("outcome", "must have exactly one of result, error and unknown")
        return self

    def outcome(self) -> Result | Unknown:
        for name in ("result", "error", "unknown"):
            limits.check_json(
                getattr(self, name), name, limits.NOTE_SIZE if name == "unknown" else limits.RESULT_SIZE
            )
        if self.unknown not in (None, False):
            cause = self.unknown if isinstance(self.unknown, str) else ""
            return Unknown(cause or "Its caller cannot tell what came of it.", not self.timed_out)
        failed = self.error is not None
        return Result(to_json(keep_digits(self.error if failed else self.result)), error=failed)


@router.post(
    "",
    status_code=201,
    responses=_WITH_A_BODY
    | {200: {"model": ExternalCall, "description": "An earlier call that this repeats."}},
)
async def propose_call(access: ExternalCaller, new: NewCall, response: Response) -> ExternalCall:
    """Put a call to an external agent's policy. Setting `context` takes the role of that name."""
    if new.context is not None:
        require(access.who, "context")
    context = (new.context or {}) | access.who.context if access.who.context else new.context
    exact = {name: keep_digits(getattr(new, name), new.args_schema) for name in ("args", "converted")}
    new = new.model_copy(update=exact | {"context": keep_digits(context)})
    gate = _gate(access, new.agent)
    access.service.proposals.admit(
        access.who.name, "proposes calls", bounds.PROPOSALS_PER_SECOND, bounds.PROPOSAL_BURST
    )
    call = await replace(gate, claim_seconds=new.seconds, reports=new.report).propose(new, new.claim)
    if call.pause:
        offer_for_review(access.runtime, call.run)
    response.status_code = 201 if call.new else 200
    return call


@router.get("/{id}", responses=documented(404))
async def get_call(
    access: ExternalCaller,
    id: str,
    wait: Annotated[
        float, Query(ge=0, le=bounds.WAIT_SECONDS, description="Seconds to hold while it waits for a person.")
    ] = 0,
) -> ExternalCall:
    """One of your own calls, with its open pause."""
    gate = await _gate_of_call(access, id)
    return await (_held(access, gate, id, wait) if wait else gate.wait(id, 0))


@router.post("/{id}/claim", responses=_WITH_A_BODY)
async def claim_call(access: ExternalCaller, id: str, request: ClaimRequest) -> Claimed:
    """Take the right to run an approved call. Exactly one claimant gets it."""
    limits.check_json(request.converted, "converted", limits.ARGS_SIZE)
    gate, claim = await _gate_of_call(access, id), request.claim or new_id()
    gate = replace(gate, claim_seconds=request.seconds, reports=request.report)
    if action := await gate.claim(id, claim, keep_digits(request.converted)):
        return Claimed(claim=claim, name=action.name, args=action.args)
    status = (await access.ledger.read(lambda tx: external.find(tx, id), brief=True))[1].status
    raise Conflict(
        f"This call is {status}, so it cannot be claimed. Do not run it. Read it again to follow it.",
        code="not_claimable",
    )


@router.post("/{id}/renew", responses=_WITH_A_BODY)
async def renew_claim(access: ExternalCaller, id: str, renewal: Renewal) -> ExternalCall:
    """Keep a claim from lapsing while its tool runs."""
    gate = await _gate_of_call(access, id)
    if not await replace(gate, claim_seconds=renewal.seconds).renew(id, renewal.claim):
        raise Conflict(
            "This claim does not hold the call. If it once did, still report what came of the tool.",
            code="claim_lost",
        )
    return await gate.wait(id, 0)


@router.post("/{id}/result", responses=_WITH_A_BODY)
async def report_result(access: ExternalCaller, id: str, report: Report) -> ExternalCall:
    """Say what came of a claimed call. After the claim's deadline, it is recorded as `late`."""
    return await (await _gate_of_call(access, id)).report(id, report.claim, report.outcome())


def _gate(access: Access, name: str) -> ExternalGate:
    if (found := external_agent_of(access.runtime, name)) is None:
        raise NotFound(
            f"This server has no external agent named {quoted(name)}. Declare it in sayso.toml, with "
            "external = true under [agents.NAME], and start the server again."
        )
    agent, terms = found
    if agent.callers is not None and access.who.name not in agent.callers:
        raise Forbidden(f"{access.who.name} is not among the callers of {quoted(name)}. Ask its owner.")
    return ExternalGate(access.ledger, terms, access.who.name)


async def _gate_of_call(access: Access, id: str) -> ExternalGate:
    run, _ = await access.ledger.read(lambda tx: external.find(tx, id), brief=True)
    if run.started_by != access.who.name or external_agent_of(access.runtime, run.agent) is None:
        raise external.no_such_call(id)
    return _gate(access, run.agent)


async def _held(access: Access, gate: ExternalGate, id: str, seconds: float) -> ExternalCall:
    """Stops holding when the client hangs up, so that an answer which nobody hears does not count as given."""

    async def hang_up() -> None:
        while (await access.request.receive())["type"] != "http.disconnect":
            pass
        gate.left.set()

    listening = asyncio.create_task(hang_up())
    try:
        call = await unless(access.service.closing, unless(gate.left, gate.wait(id, seconds)))
        return call or await gate.wait(id, 0)
    finally:
        listening.cancel()
