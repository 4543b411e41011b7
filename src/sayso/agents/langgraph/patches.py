"""The places where sayso steps into LangGraph, which has no hook for them.

`install` replaces functions of LangGraph when a user's graph is loaded. Each replacement calls the original
unchanged unless it is reached from such a graph's run, so the user's objects behave as before everywhere else.
"""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_DURABILITY, PULL
from langgraph.checkpoint.serde.types import RESUME
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _algo, _runner
from langgraph.types import PregelExecutableTask

from sayso.agents.langgraph import tool_nodes
from sayso.agents.langgraph.running import Graph
from sayso.agents.langgraph.saver import Saver, active, current, from_thread
from sayso.agents.langgraph.tasks import TASK, GraphTask, maybe_current_task
from sayso.agents.langgraph.transcript import missing_results


@cache
def install() -> None:
    patches: list[tuple[Any, str, Callable[..., Any]]] = [
        (_algo, "_xxhash_str", _task_id),
        (_runner, "run_with_retry", _run_node),
        (_runner, "arun_with_retry", _arun_node),
        (Pregel, "_defaults", _defaults),
        (ToolNode, "invoke", _invoke_tools),
        (ToolNode, "ainvoke", _ainvoke_tools),
    ]
    for owner, name, replacement in patches:
        original = getattr(owner, name)
        setattr(owner, name, wraps(original)(replacement(original)))


# A task keeps its id when the edges around it change.


def _task_id(original: Callable[..., str]) -> Callable[..., str]:
    def task_id(checkpoint: bytes, *parts: str) -> str:
        task = maybe_current_task()
        return task.left_off.task_id(original, checkpoint, *parts) if task else original(checkpoint, *parts)

    return task_id


# Each node, at any depth, runs as a `GraphTask`.


def _run_node(original: Callable[..., Any]) -> Callable[..., Any]:
    def run(theirs: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
        if (task := _task_for(theirs)) is None:
            return original(theirs, *args, **kwargs)
        result = None
        with task.entered():
            if _is_in_doubt(task):
                from_thread(_admit(task))
            result = original(theirs, *args, **kwargs)
        _finish(task, theirs)
        if task.handed_off:
            from_thread(_add_results(task, theirs))
        return result

    return run


def _arun_node(original: Callable[..., Any]) -> Callable[..., Any]:
    async def run(theirs: PregelExecutableTask, *args: Any, **kwargs: Any) -> Any:
        if (task := _task_for(theirs)) is None:
            return await original(theirs, *args, **kwargs)
        result = None
        with task.entered():
            if _is_in_doubt(task):
                await _admit(task)
            result = await original(theirs, *args, **kwargs)
        await task.wait_for_work()
        _finish(task, theirs)
        if task.handed_off:
            await _add_results(task, theirs)
        return result

    return run


def _task_for(theirs: PregelExecutableTask) -> GraphTask | None:
    """There is none for a node of a graph whose checkpoints are not in the ledger."""
    parent, settings = maybe_current_task(), theirs.config.get("configurable", {})
    if not (
        parent
        and isinstance(settings.get(CONFIG_KEY_CHECKPOINTER), Saver)
        and settings.get(CONFIG_KEY_DURABILITY) == "sync"
    ):
        return None
    parent.check_open()
    parent.left_off.find([theirs.id])
    namespace, path = theirs.config["metadata"][TASK], theirs.path
    node = getattr(theirs.proc, "steps", [theirs.proc])[0]
    task = GraphTask("node", namespace, parent.left_off, parent, node)
    if len(path) == (2 if path[0] == PULL else 3):  # and so neither an `@task` function nor an error handler
        task.entry = namespace.rpartition("|")[0], theirs.id, _algo.task_path_str(path)
        if task.entry[0] not in active().opened:
            return None
    return task


def _is_in_doubt(task: GraphTask) -> bool:
    return bool(
        task.parent and task.entry and not task.left_off.may_start(task.parent.namespace, *task.entry[:2])
    )


async def _admit(task: GraphTask) -> None:
    assert task.parent and task.entry
    with task.stopping():
        await task.left_off.admit(task.parent.namespace, *task.entry[:2])


def _finish(task: GraphTask, theirs: PregelExecutableTask) -> None:
    try:
        task.finish()
    except Exception:
        # The node may have caught the pause and returned something. Only the answers that it got are kept.
        answers = [write for write in theirs.writes if write[0] == RESUME]
        theirs.writes.clear()
        theirs.writes.extend(answers)
        raise


async def _add_results(task: GraphTask, theirs: PregelExecutableTask) -> None:
    """A hand-off drops the results of the other calls in its reply, and a model would take them for undone."""
    gate = current()[0]
    for place, (channel, held) in enumerate(list(theirs.writes)):
        if isinstance(held, list):
            look = partial(missing_results, run=gate.run.id, held=held, under=task.namespace)
            theirs.writes[place] = channel, held + await gate.lease.read(look)


# A subgraph with checkpointer=False inherits the run's durability, and LangGraph would fail waiting for its checkpoint.


def _defaults(original: Callable[..., tuple[Any, ...]]) -> Callable[..., tuple[Any, ...]]:
    def defaults(graph: Graph, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        *others, durability = original(graph, *args, **kwargs)
        return *others, "async" if graph.checkpointer is False and maybe_current_task() else durability

    return defaults


# A `ToolNode` takes its calls through the gate.


def _invoke_tools(original: Callable[..., Any]) -> Callable[..., Any]:
    def invoke(node: ToolNode, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return original(tool_nodes.in_place_of(node, input), input, config, **kwargs)

    return invoke


def _ainvoke_tools(original: Callable[..., Any]) -> Callable[..., Any]:
    async def ainvoke(node: ToolNode, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await original(tool_nodes.in_place_of(node, input), input, config, **kwargs)

    return ainvoke
