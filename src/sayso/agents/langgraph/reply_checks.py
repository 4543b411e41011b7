"""Keeps a user's graph from going on with a reply that was cut off, filtered or refused."""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.messages.tool import tool_call
from langchain_core.outputs import LLMResult

from sayso.agents.models.finish_reasons import CUT_OFF, unfinished
from sayso.agents.models.replies import defect_of, replies
from sayso.errors import SaysoError
from sayso.gate.gate import RunGate
from sayso.gate.proposals import AgentScope

CUT_OFF_OK = "sayso_cut_off_ok"
"""A tag for a model whose node expects replies that are cut off, and deals with them itself."""


def known_defect(gate: RunGate, call_id: str | None) -> str | None:
    """Why this call may not run. A node may have copied it out of its reply, which alone would tell."""
    defects: dict[Any, str] = gate.kept[ReplyChecks]
    return defects.get(call_id)


class ReplyChecks(BaseCallbackHandler):
    """Raises out of the model's call, so the node stores nothing and asks again when the run is resumed.

    A reply that was cut off in a call of a gated tool is let through: the gate refuses it and tells the model.
    """

    run_inline = raise_error = ignore_chain = True

    def __init__(self, gate: RunGate, scope: AgentScope) -> None:
        self._scope = scope
        self._defects: dict[Any, str] = gate.kept[ReplyChecks]
        self._clients: dict[UUID, tuple[str, dict[str, Any], str]] = {}

    def on_chat_model_start(
        self, serialized: dict[str, Any], *args: Any, run_id: UUID, metadata: Any = None, **kwargs: Any
    ) -> None:
        client = serialized.get("id", [""])[-1]
        name = (metadata or {}).get("ls_model_name") or client
        self._clients[run_id] = client, serialized.get("kwargs", {}), name

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, tags: Any = None, **kwargs: Any) -> None:
        client, settings, name = self._clients.pop(run_id, ("", {}, ""))
        for reply in replies(response)[:1]:
            problem = unfinished(reply, client, settings)
            cut_off = problem is not None and problem.kind == CUT_OFF
            if cut_off:
                _list_every_call(reply)
            self._note_defect(reply)
            goes_to_gate = reply.tool_calls and all(
                call["name"] in self._scope.tools for call in reply.tool_calls
            )
            if problem and not (cut_off and (goes_to_gate or CUT_OFF_OK in (tags or ()))):
                raise SaysoError(problem.explain(name), code="model_error")

    def _note_defect(self, reply: AIMessage) -> None:
        defect = defect_of(reply)
        for call in reply.tool_calls:
            if defect:
                self._defects[call["id"]] = defect
            else:  # providers reuse ids
                self._defects.pop(call["id"], None)


def _list_every_call(reply: AIMessage) -> None:
    """Most graphs route by `tool_calls` alone, and would take a reply with half a call for their answer."""
    halves = reply.invalid_tool_calls
    reply.tool_calls += [tool_call(name=each["name"] or "", args={}, id=each["id"]) for each in halves]
    reply.invalid_tool_calls = []
