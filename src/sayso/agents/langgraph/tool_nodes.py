"""Gates a LangGraph `ToolNode`, such as the one in `create_agent`, without changing it."""

import asyncio
from copy import copy
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.messages import AIMessage
from langgraph._internal._runnable import RunnableCallable
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from sayso.agents import models
from sayso.agents.langgraph.saver import from_thread
from sayso.agents.langgraph.tasks import current_task
from sayso.agents.langgraph.tool_calls import GraphCall, settle
from sayso.agents.langgraph.toolbox import Toolbox, field, last_reply
from sayso.gate.proposals import Proposal
from sayso.tools.loading import to_tool

_toolboxes: WeakKeyDictionary[ToolNode, Toolbox] = WeakKeyDictionary()


def toolbox_of(node: ToolNode) -> Toolbox:
    """A toolbox with the node's tools. Once it has one, the node is gated however a run invokes it."""
    if node not in _toolboxes:
        key = node._messages_key
        _toolboxes[node] = Toolbox(list(node.tools_by_name.values()), node.get_name(), key, key)
    return _toolboxes[node]


def in_place_of(node: ToolNode, input: Any) -> RunnableCallable:
    """What to run on this input. A node that load has not seen, invoked by hand, is left to `direct_calls`."""
    if current_task().node is not node and node not in _toolboxes:
        return node
    if type(node) is ToolNode and not (node._wrap_tool_call or node._awrap_tool_call):
        return toolbox_of(node)
    return _gated_copy(node, node._parse_input(input)[0])


def _gated_copy(node: ToolNode, batch: list[Any]) -> ToolNode:
    """The node with its middleware and its subclass's methods, and the gate where it would run a tool."""

    async def execute(request: ToolCallRequest, *args: Any) -> Any:
        call = _call(node, request, batch)
        outputs = call.outputs(*await settle([call], request.runtime.config))
        return outputs[0] if len(outputs) == 1 else outputs

    gated: Any = copy(node)
    gated._execute_tool_async = execute
    gated._execute_tool_sync = lambda request, *args: from_thread(execute(request))
    gated.func, gated.afunc = gated._func, gated._afunc
    if node._wrap_tool_call and not node._awrap_tool_call:  # LangGraph would block the event loop with it
        gated.afunc = lambda *args, **kwargs: asyncio.to_thread(gated.func, *args, **kwargs)
    return gated  # type: ignore[no-any-return]


def _call(node: ToolNode, request: ToolCallRequest, batch: list[Any]) -> GraphCall:
    """The call as the node's middleware has left it, which may be with another tool or other arguments."""
    asked, runtime, original = request.tool_call, request.runtime, request.tool
    reply = last_reply(field(request.state, node._messages_key)) or AIMessage("")
    defect = models.defect_of(reply)
    with_id = [place for place, each in enumerate(batch) if each["id"] == runtime.tool_call_id] or [0]
    place = next((each for each in with_id if batch[each] is asked), with_id[0])
    proposal = Proposal(
        f"{current_task().namespace}/{place}", asked["name"], asked["args"], str(reply.text), defect
    )
    if original is node.tools_by_name.get(proposal.name):
        proposal = toolbox_of(node).with_tool(proposal)
    else:
        proposal = replace(proposal, tool=to_tool(original))
    return GraphCall(proposal, runtime, original, node._messages_key, by_id=len(with_id) == 1)
