"""Shows a template's run as one trace in LangChain's own tracers, such as LangSmith."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import NAMESPACE_OID, uuid5

from langchain_core.callbacks import AsyncCallbackManager
from langchain_core.tracers.langchain import LangChainTracer
from langsmith import RunTree, tracing_context

from sayso.agents.langgraph.saver import TRACED
from sayso.ledger.runs import RunRow
from sayso.tracing.spans import NotAFailure


async def as_one_chain(run: RunRow, agent: str, task: str, work: Callable[[], Awaitable[None]]) -> None:
    """Do an agent's work as a LangChain chain, which is then the parent of its graph, models, tools and workers."""
    above = TRACED.get()
    if above is None and not (above := AsyncCallbackManager.configure()).handlers:
        await work()
        return
    with nullcontext() if above.parent_run_id else _under_the_run(run, above):
        about = {"run": run.id, "thread_id": run.thread}
        callbacks = AsyncCallbackManager.configure(above, inheritable_metadata=about)
        chain = await callbacks.on_chain_start(None, {"input": task}, name=agent)
        token = TRACED.set(chain.get_child())
        try:
            await work()
        except NotAFailure as stop:
            await chain.on_chain_end({"status": type(stop).__name__.lower()})
            raise
        except BaseException as error:
            await chain.on_chain_error(error)
            raise
        finally:
            TRACED.reset(token)
        await chain.on_chain_end({"status": "done"})


def _under_the_run(run: RunRow, callbacks: AsyncCallbackManager) -> AbstractContextManager[Any]:
    """LangSmith finds a root by its id and start time. Both come from the run, so every advance finds the same."""
    tracer = next((each for each in callbacks.handlers if isinstance(each, LangChainTracer)), None)
    if tracer is None:
        return nullcontext()
    root = RunTree(
        id=uuid5(NAMESPACE_OID, run.id),
        name=f"run {run.agent}",
        inputs={"input": run.input},
        start_time=run.created_at,
        end_time=run.created_at,
        project_name=tracer.project_name,
        ls_client=tracer.client,
    )
    if run.epoch == 1:
        root.post()
    return tracing_context(parent=root)
