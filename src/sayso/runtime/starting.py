"""Recording a new run, and putting a stopped one back in the queue."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from sayso import limits
from sayso.errors import Conflict, Invalid, quoted, suggest
from sayso.gate import endings
from sayso.gate.loaded import LoadedAgent
from sayso.ledger import Tx, pauses, runs, secrets, threads
from sayso.ledger.runs import RunRow
from sayso.policy.names import matches
from sayso.policy.sensitive import Sensitive
from sayso.records import AgentInfo, ToolInfo
from sayso.runtime import allowances


@dataclass(frozen=True)
class Start:
    """A checked request for a run."""

    agent: str
    origin: str
    input: Any
    thread: str | None = None
    thread_name: str | None = None
    interrupt: bool | list[str] = False
    review_plan: bool = False
    context: dict[str, Any] | None = None
    if_paused: Literal["refuse", "abort"] = "refuse"
    model: str | None = None
    by: str | None = None
    idempotency_key: str | None = None

    def __post_init__(self) -> None:
        limits.check_json(self.input, "input", limits.INPUT_SIZE)
        limits.check_json(self.context, "context", limits.CONTEXT_SIZE)
        for name in ("by", "idempotency_key", "model", "thread_name"):
            if getattr(self, name) is not None:
                limits.check_name(getattr(self, name), name)
        for name, valid, problem in [
            ("context", isinstance(self.context, dict | None), "must be a JSON object"),
            ("thread_name", None in (self.thread, self.thread_name), "cannot be given together with thread"),
            ("review_plan", isinstance(self.review_plan, bool), "must be true or false"),
            ("if_paused", self.if_paused in ("refuse", "abort"), 'must be "refuse" or "abort"'),
        ]:
            if not valid:
                raise Invalid(f"{name} {problem}.", fields={name: problem})


def cannot_run(external_agent: str) -> Invalid:
    return Invalid(
        f"The agent {quoted(external_agent)} is external: it runs in its callers' processes, and sayso cannot run it. "
        "Put its calls to sayso with sayso.Gate or POST /api/calls.",
        code="external",
    )


def toggle(interrupt: bool | Sequence[str] | None, agent: AgentInfo) -> bool | list[str]:
    """The toggle as it is stored. A misspelt name would pause nothing, so it is refused."""
    if interrupt is None or isinstance(interrupt, bool):
        return bool(interrupt)
    names = [interrupt] if isinstance(interrupt, str) else interrupt
    if not isinstance(names, list | tuple | set | frozenset):
        raise Invalid(
            "interrupt must be true, false or a list of names.", fields={"interrupt": "has the wrong type"}
        )
    known = list(tools_and_workers(agent))
    for name in names:
        limits.check_name(name, "interrupt")
        if not any(matches([name.strip()], each) for each in known):
            problem = (
                f"no tool or worker matches {quoted(name)}.{suggest(name, [each.name for each in known])}"
            )
            raise Invalid(f"interrupt: {problem}", fields={"interrupt": problem})
    return list(dict.fromkeys(name.strip() for name in names)) or False


def tools_and_workers(agent: AgentInfo) -> Iterator[ToolInfo]:
    """All that the agent can call, at any depth. A worker has only a name."""
    yield from agent.tools
    for worker in agent.workers:
        yield ToolInfo(name=worker.name)
        yield from tools_and_workers(worker)


def sensitive_in(agent: LoadedAgent) -> list[Sensitive]:
    """What the policies of an agent and of its workers, at any depth, call sensitive."""

    def below(info: AgentInfo, path: list[str]) -> Iterator[Sensitive]:
        if scope := agent.scope(path):
            yield from scope.sensitive
        for worker in info.workers:
            yield from below(worker, [*path, worker.name])

    return list(below(agent.info, [agent.info.name]))


def start(tx: Tx, request: Start, agent: AgentInfo, sensitive: Sequence[Sensitive] = ()) -> str:
    """Queue a run and return its id, or that of the run which the same idempotency key has started."""
    key = digest = None
    if request.idempotency_key is not None:
        # Stored digests are of requests without the field `thread_name`, unless they name a thread.
        fields = {name: value for name, value in vars(request).items() if name != "thread_name" or value}
        key, digest = _digest([request.by, request.idempotency_key]), _digest(fields)
        tx.lock(key)
        if earlier := runs.with_key(tx, key):
            if earlier.request_digest != digest:
                raise Conflict(
                    "This idempotency key has started a different run. Use a new key.", code="key_reused"
                )
            return earlier.id
    if name := request.thread_name:
        tx.lock(_digest([request.by, request.agent, name]))
        whose = {"agent": request.agent, "origin": request.origin}
        request = replace(
            request, thread_name=None, thread=threads.named(tx, name, started_by=request.by, **whose)
        )
    if request.thread is not None:
        _make_way(tx, request, request.thread)
        if isinstance(request.interrupt, list):
            allowances.withdraw_ticked(tx, request.thread, request.interrupt, tools_and_workers(agent))
    run = runs.draft(**vars(request) | {"idempotency_key": key}, started_by=request.by, request_digest=digest)
    threads.take_run(tx, run, new=request.thread is None, context=request.context, name=name)
    runs.add(tx, run)
    if sensitive:
        secrets.learn(tx, run.thread, sensitive, [run.input, request.context], run.id)
    return run.id


def _make_way(tx: Tx, request: Start, thread_id: str) -> None:
    thread = threads.lock(tx, thread_id)
    if thread.forgotten:
        raise Conflict(f"Thread {thread.id} was forgotten. Start a new one.", code="forgotten")
    if (thread.agent, thread.origin) != (request.agent, request.origin):
        raise Conflict(
            f"Thread {thread.id} belongs to the agent {quoted(thread.agent)} of {quoted(thread.origin)}. "
            "Continue it with that agent, or start a new thread.",
            code="other_agent",
        )
    threads.check_context(thread, request.context)
    last = runs.get(tx, thread.last_run)
    waiting = pauses.open_in(tx, [last.id])
    if (waiting or last.status == "paused") and request.if_paused == "abort":
        endings.abort(tx, last, request.by)
    elif waiting:
        raise Conflict(
            f"Thread {thread.id} waits for a decision on pause {waiting[0].id}, about {quoted(waiting[0].call.name)}. "
            f'Decide that first, abort run {last.id}, or start with if_paused="abort".',
            code="thread_paused",
        )
    elif last.status in ("queued", "running"):
        raise Conflict(
            f"Thread {thread.id} is busy with run {last.id}. Wait for that, or abort it.", code="thread_busy"
        )
    elif last.status == "failed":
        endings.cancel_calls(tx, last)


def resume(tx: Tx, run_id: str) -> RunRow:
    run = runs.lock(tx, run_id)
    if run.status in ("done", "aborted"):
        raise Conflict(
            f"Run {run.id} is {run.status}, so there is nothing to resume. Start another on its thread.",
            code="ended",
        )
    if run.status != "failed":
        return run
    thread = threads.get(tx, run.thread)
    if thread.forgotten or thread.last_run != run.id:
        raise Conflict(
            f"Run {run.id} cannot be resumed: its thread has moved on, or was forgotten.", code="ended"
        )
    return runs.move(tx, run, "queued", error=None)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
