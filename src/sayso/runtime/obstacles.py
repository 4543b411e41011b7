"""Finds what would keep an unfinished run from going on with its agent as it is now."""

from functools import partial

from sayso.errors import Invalid, quoted
from sayso.gate import screening
from sayso.gate.loaded import LoadedAgent
from sayso.ledger import Ledger, calls, secrets
from sayso.ledger.calls import CallRow
from sayso.records import AgentInfo, Run


async def obstacle(ledger: Ledger, run: Run, agent: LoadedAgent | None) -> str | None:
    if agent is None:
        return f"The agent {quoted(run.agent)} is gone."
    if cause := await agent.obstacle(ledger, run):
        return cause
    unsettled = await ledger.read(partial(calls.unsettled, run=run.id))
    cause = " ".join(filter(None, (_misfit(call, agent) for call in unsettled)))
    if cause and (known := await ledger.read(partial(secrets.of_thread, thread=run.thread))):
        return str(known.hide(cause))  # a tool's complaint may quote an argument
    return cause or None


def _misfit(call: CallRow, agent: LoadedAgent) -> str | None:
    """Says so if the call waits to run on a tool that is gone, or that refuses its arguments."""
    scope = agent.scope(call.path)
    if call.kind != "tool" or call.status == "running" or scope is None:
        return None
    tool, info = scope.tools.get(call.name), _info_at(agent.info, call.path[1:])
    if tool is None and any(each.name == call.name for each in info.tools):
        return None  # a graph has several tools of this name, and only running it tells which is meant
    try:
        screening.converted(call, tool)
        return None
    except Invalid as error:
        cause = error.message
    what = f"The approved call {call.id}" if call.status == "approved" else f"The call of pause {call.pause}"
    doubt = " Ignore this if the graph makes that tool while it runs." if not (tool or info.template) else ""
    return f"{what}, to {quoted(call.name)}, could not run. {cause}{doubt}"


def _info_at(agent: AgentInfo, workers: list[str]) -> AgentInfo:
    for name in workers:
        agent = next((each for each in agent.workers if each.name == name), agent)
    return agent
