"""The places where sayso steps into LangGraph, which has no hook for them.

`install` replaces functions of LangGraph when a user's graph is loaded. Outside a run of such a graph the
originals are called as they are, so LangGraph and the user's objects behave as before everywhere else.
"""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial, wraps
from itertools import count
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, Tool
from langgraph._internal._constants import (
    CONFIG_KEY_CHECKPOINTER,
    CONFIG_KEY_DURABILITY,
    CONFIG_KEY_RUNTIME,
    CONFIG_KEY_SCRATCHPAD,
    PULL,
)
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _algo, _retry, _runner
from langgraph.types import PregelExecutableTask

from sayso.agents.langgraph import direct_calls, model_requests, tool_nodes
from sayso.agents.langgraph.questions import Answers
from sayso.agents.langgraph.running import Graph
from sayso.agents.langgraph.saver import Saver, active, current, from_thread
from sayso.agents.langgraph.tasks import TASK, GraphTask, current_task, maybe_current_task
from sayso.agents.langgraph.transcript import missing_results


@cache
def install() -> None:
    _replace(_algo, "_xxhash_str", _task_id)
    _replace(_runner, "run_with_retry", _run_node)
    _replace(_runner, "arun_with_retry", _arun_node)
    _replace(_retry, "_reset_interrupt_counter", _before_retry)
    _replace(Pregel, "_defaults", _defaults)
    _replace(ToolNode, "invoke", _invoke_tools)
    _replace(ToolNode, "ainvoke", _invoke_tools)
    _replace(BaseChatModel, "_generate_with_cache", model_requests.generate)
    _replace(BaseChatModel, "_agenerate_with_cache", model_requests.agenerate)
    _replace(BaseTool, "invoke", _invoke_tool)
    for kind in (BaseTool, StructuredTool, Tool):
        _replace(kind, "ainvoke", _ainvoke_tool)


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Within a run of a user's graph, have `replacement(original, …)` called in place of the function."""
    original = getattr(owner, name)

    def call(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs) if maybe_current_task() else original(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await call(*args, **kwargs)

    setattr(owner, name, wraps(original)(acall if inspect.iscoroutinefunction(original) else call))


def _task_id(original: Callable[..., str], checkpoint: bytes, *parts: str) -> str:
    """A task keeps its id when the edges around it change."""
    return current_task().left_off.task_id(original, checkpoint, *parts)


def _invoke_tools(original: Callable[..., Any], node: ToolNode, input: Any, *args: Any, **kwargs: Any) -> Any:
    """A `ToolNode` takes its calls through the gate."""
    return original(tool_nodes.in_place_of(node, input), input, *args, **kwargs)


def _invoke_tool(
    original: Callable[..., Any], tool: BaseTool, input: Any, config: Any = None, **kw: Any
) -> Any:
    if not (asked := direct_calls.asked_for(tool)):
        return original(tool, input, config, **kw)
    with current_task().stopping():
        return from_thread(direct_calls.invoke(tool, input, config, asked))


async def _ainvoke_tool(
    original: Callable[..., Any], tool: BaseTool, input: Any, config: Any = None, **kw: Any
) -> Any:
    """A tool that a node invokes for a model takes its call through the gate."""
    if not (asked := direct_calls.asked_for(tool)):
        return await original(tool, input, config, **kw)
    with current_task().stopping():
        return await direct_calls.invoke(tool, input, config, asked)


def _before_retry(original: Callable[..., Any], config: RunnableConfig) -> Any:
    """A node that is tried again finds its answers, calls and subgraphs, as it does after a pause."""
    task, settings = current_task(), config["configurable"]
    if config["metadata"].get(TASK) != task.namespace:
        return original(config)
    scratchpad = settings[CONFIG_KEY_SCRATCHPAD]
    scratchpad.interrupt_counter.taken.clear()
    task.direct_calls.clear()
    if task.has_calls:
        scratchpad = replace(scratchpad, subgraph_counter=count().__next__)
    return {**config, "configurable": settings | {CONFIG_KEY_SCRATCHPAD: scratchpad}}


def _defaults(original: Callable[..., Any], graph: Graph, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
    """Called as a graph starts. A retry or a fallback that took a pause for a failure may not start one."""
    if current_task().stopped:
        raise GraphInterrupt
    # With the run's durability, a subgraph with checkpointer=False would fail waiting for its checkpoint.
    *others, durability = original(graph, *args, **kwargs)
    return *others, "async" if graph.checkpointer is False else durability


def _run_node(original: Callable[..., Any], theirs: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
    if (task := _task_for(theirs)) is None:
        return original(theirs, *args, **kwargs)
    with task.entered():
        from_thread(_begin(task, theirs))
        result = original(theirs, *args, **kwargs)
    from_thread(_finish(task, theirs))
    return result


async def _arun_node(
    original: Callable[..., Any], theirs: PregelExecutableTask, *args: Any, **kw: Any
) -> Any:
    """Each node, at any depth, runs as a `GraphTask`."""
    if (task := _task_for(theirs)) is None:
        return await original(theirs, *args, **kw)
    with task.entered():
        await _begin(task, theirs)
        result = await original(theirs, *args, **kw)
    await _finish(task, theirs)
    return result


def _task_for(theirs: PregelExecutableTask) -> GraphTask | None:
    """There is none for a node of a graph whose checkpoints are not in the ledger."""
    parent, settings = current_task(), theirs.config.get("configurable", {})
    if (
        not isinstance(settings.get(CONFIG_KEY_CHECKPOINTER), Saver)
        or settings.get(CONFIG_KEY_DURABILITY) != "sync"
    ):
        return None
    parent.check_open()
    parent.left_off.find([theirs.id])
    namespace = theirs.config["metadata"][TASK]
    graph = namespace.rpartition("|")[0]
    if theirs.path[-1] is True:  # an `@task` function, which is stored with the node that calls it
        graph = next((each.entry[0] for each in parent.lineage() if each.entry), graph)
    if graph not in active().opened:
        return None
    entry = graph, theirs.id, _algo.task_path_str(theirs.path)
    node = getattr(theirs.proc, "steps", [theirs.proc])[0]
    return GraphTask("node", namespace, parent.left_off, parent, node, [theirs.input], entry=entry)


async def _begin(task: GraphTask, theirs: PregelExecutableTask) -> None:
    assert task.parent and task.entry
    (namespace, id, path), settings = task.entry, theirs.config["configurable"]
    with task.stopping():
        if len(theirs.path) == (2 if theirs.path[0] == PULL else 3):
            await task.left_off.admit(task.parent.namespace, namespace, id)
        else:  # an `@task` function or an error handler
            checkpoint = settings[CONFIG_KEY_RUNTIME].execution_info.checkpoint_id
            task.left_off.check_place(task.parent.namespace, checkpoint, path, id)
    answers = await Answers.read(task.namespace, task.left_off)
    settings[CONFIG_KEY_SCRATCHPAD] = answers.given_to(settings[CONFIG_KEY_SCRATCHPAD])


async def _finish(task: GraphTask, theirs: PregelExecutableTask) -> None:
    try:
        await task.finish()
    except Exception:
        theirs.writes.clear()  # the node may have caught the pause and returned something
        raise
    # A hand-off drops the results of the other calls in its reply, and a model would take them for undone.
    gate = current()[0]
    for place, (channel, held) in enumerate(list(theirs.writes) if task.handed_off else ()):
        if isinstance(held, list):
            look = partial(missing_results, run=gate.run.id, held=held, under=task.namespace)
            theirs.writes[place] = channel, held + await gate.lease.read(look)
