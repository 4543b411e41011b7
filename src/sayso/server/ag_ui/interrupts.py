"""Turns a pause into an AG-UI interrupt, and a client's answer to that into a decision."""

from typing import Any

from ag_ui import core
from pydantic import StrictBool, TypeAdapter, ValidationError

from sayso.errors import Invalid
from sayso.gate import reviews
from sayso.gate.outcomes import spell
from sayso.ledger.pauses import Ask
from sayso.records import Approve, Decision, Edit, Pause, Reject, Respond, Reviewer, StrictRecord
from sayso.tools.results import as_text

_DECISION: TypeAdapter[Decision] = TypeAdapter(Decision)


class Approval(StrictRecord):
    """The answer that AG-UI recommends for a tool call."""

    approved: StrictBool
    editedArgs: dict[str, Any] | None = None
    message: str | None = None


def interrupt(pause: Pause, who: Reviewer) -> core.Interrupt:
    """It has a `responseSchema` only if this person may decide the pause."""
    why = " ".join(reason.message for reason in pause.reasons)
    schema: dict[str, Any] | None
    if reviews.bar(Ask.of(pause), pause.started_by, who):
        deciders = " or ".join(pause.reviewers) or "a reviewer"
        reason, message, schema = "sayso:waiting", f"Waiting for {deciders} to decide. {why}", None
    elif pause.call.kind == "question":
        asked = pause.shown.args
        reason, message, schema = "input_required", as_text(asked["question"]), asked.get("answer_schema", {})
    elif "approve" not in pause.choices:
        schema = {"type": "object", "properties": {"type": {"enum": pause.choices}}, "required": ["type"]}
        reason, message = "sayso:unknown_outcome", why
    elif pause.call.kind == "model":
        reason, message, schema = "confirmation", why, _approval_schema(pause)
    else:
        reason, message, schema = "tool_call", f"Run {spell(pause.shown)}? {why}", _approval_schema(pause)
    return core.Interrupt(
        id=pause.id,
        reason=reason,
        message=message,
        tool_call_id=None if pause.call.kind == "model" else pause.call.id,
        response_schema=schema,
        expires_at=pause.expires_at.isoformat() if pause.expires_at else None,
        metadata={"sayso": pause.model_dump(mode="json", include={"run", "shown", "reasons", "choices"})},
    )


def _approval_schema(pause: Pause) -> dict[str, Any]:
    fields: dict[str, Any] = {"approved": {"type": "boolean"}, "message": {"type": "string"}}
    if "edit" in pause.choices:
        fields["editedArgs"] = pause.schema
    # A tool's schema refers to its definitions from the root.
    shared = {key: value for key, value in pause.schema.items() if key in ("$defs", "definitions")}
    return {"type": "object", "properties": fields, "required": ["approved"], **shared}


def decision(pause: Pause, payload: Any) -> Decision:
    if pause.call.kind == "question":
        return Respond(result=payload)
    try:
        if isinstance(payload, dict) and "type" in payload:
            return _DECISION.validate_python(payload)
        answer = Approval.model_validate({"approved": payload} if isinstance(payload, bool) else payload)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Invalid(
            f"{'.'.join(['payload', *map(str, problem['loc'])])}: {problem['msg']}. "
            'Answer with {"approved": true} or {"approved": false}, or with a decision such as {"type": "abort"}.'
        ) from None
    if not answer.approved:
        return Reject(message=answer.message)
    # Compared as text, since to Python `true` equals `1`.
    if answer.editedArgs is None or as_text(answer.editedArgs) == as_text(pause.shown.args):
        return Approve(note=answer.message)
    return Edit(args=answer.editedArgs, note=answer.message)
