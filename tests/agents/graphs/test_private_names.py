"""What sayso uses of LangGraph and LangChain beyond their public API. When an upgrade drops one, this names it."""

import ast
import gc
import inspect
import logging
import re
import warnings
from importlib import import_module
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel, _algo, _retry, _runner
from langgraph.types import Send, interrupt

import sayso
from sayso.testing import ScriptedModel, reply
from tests.agents.graphs.runs import started
from tests.agents.graphs.test_bypasses import around

SOURCE = Path(sayso.__file__).parent
ADAPTER = SOURCE / "agents" / "langgraph"


def private_imports(file):
    text = file.read_text()
    for node in ast.walk(ast.parse(text if "from lang" in text else "")):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(("langgraph", "langchain")):
            yield from (
                (node.module, each.name) for each in node.names if "._" in f"{node.module}.{each.name}"
            )


def test_only_the_adapter_imports_private_names():
    outside = (file for file in SOURCE.rglob("*.py") if ADAPTER not in file.parents)
    assert [(file.name, *each) for file in outside for each in private_imports(file)] == []


def test_a_langchain_tool_still_has_the_private_methods_that_its_conversion_names():
    """That module lies below the adapter, since tools are converted where no graph is, too."""
    named = set(re.findall(r'[."](_[a-z]\w+)', (SOURCE / "tools" / "langchain.py").read_text()))
    assert named == {"_run", "_arun", "_parse_input", "_to_args_and_kwargs"}
    assert named - vars(BaseTool).keys() == set(), "LangChain has dropped what tools/langchain.py uses."


@pytest.mark.parametrize(
    ("module", "name"), sorted({each for file in ADAPTER.glob("*.py") for each in private_imports(file)})
)
def test_a_private_import_is_still_there(module, name):
    assert hasattr(import_module(module), name), (
        f"{module} has dropped {name}, which agents/langgraph imports."
    )


SIGNATURES = [
    (_algo, "_xxhash_str", "namespace parts"),
    (_algo, "task_path_str", "tup"),
    (_runner, "run_with_retry", "task"),
    (_runner, "arun_with_retry", "task"),
    (_retry, "_reset_interrupt_counter", "config"),
    (BaseChatModel, "_generate_with_cache", "self messages"),
    (BaseChatModel, "_agenerate_with_cache", "self messages"),
    (Pregel, "_defaults", "self config"),
    (ToolNode, "_func", "self input config runtime"),
    (ToolNode, "_afunc", "self input config runtime"),
    (ToolNode, "_execute_tool_sync", "self request"),
    (ToolNode, "_execute_tool_async", "self request"),
    (ToolNode, "_parse_input", "self input"),
    (ToolNode, "_extract_state", "self input config"),
    (ToolNode, "_inject_tool_args", "self tool_call tool_runtime"),
    (ToolNode, "_combine_tool_outputs", "self outputs input_type"),
]


@pytest.mark.parametrize(("owner", "name", "first"), SIGNATURES, ids=[each[1] for each in SIGNATURES])
def test_a_private_function_still_takes_what_it_is_given(owner, name, first):
    assert hasattr(owner, name), (
        f"{owner.__name__} has dropped {name}, which agents/langgraph calls or replaces."
    )
    assert list(inspect.signature(getattr(owner, name)).parameters)[: len(first.split())] == first.split()


@pytest.mark.parametrize("name", ["_messages_key", "_wrap_tool_call", "_awrap_tool_call", "func", "afunc"])
def test_a_tool_node_still_has_the_attribute(name):
    assert name in vars(ToolNode([]))


@pytest.mark.parametrize("name", ["resume", "interrupt_counter", "subgraph_counter"])
def test_a_tasks_scratchpad_still_has_the_field(name):
    assert name in PregelScratchpad.__dataclass_fields__


def test_a_tasks_id_and_path_are_still_made_as_resuming_expects(monkeypatch):
    builder = StateGraph(MessagesState).add_node("a", lambda state: {}).add_edge(START, "a")
    hashed, original = [], _algo._xxhash_str
    monkeypatch.setattr(_algo, "_xxhash_str", lambda *parts: hashed.append(parts[1:]) or original(*parts))
    builder.compile().invoke({"messages": []})
    assert ("a", "1", "a", "__pregel_pull", "branch:to:a") in hashed
    assert _algo.task_path_str(("__pregel_pull", "a")) == "~__pregel_pull, a"


def test_interrupt_still_asks_the_scratchpad_for_its_place_while_it_holds_the_question():
    code = interrupt.__code__
    assert (code.co_varnames[0], "interrupt_counter" in code.co_names) == ("value", True)


def test_a_sent_tasks_path_is_still_made_as_the_snapshot_expects():
    builder = StateGraph(MessagesState).add_node("a", lambda state: {})
    builder.add_conditional_edges(START, lambda state: [Send("a", state)])
    graph, config = (
        builder.compile(InMemorySaver(), interrupt_before=["a"]),
        {"configurable": {"thread_id": "1"}},
    )
    graph.invoke({"messages": []}, config)
    assert [each.path for each in graph.get_state(config).tasks] == [("__pregel_push", 0, False)]


def test_create_agent_still_keeps_its_middleware_where_load_looks_for_it():
    node = create_agent(ScriptedModel([]), [], middleware=[wrap_tool_call(lambda request, run: None)]).nodes
    assert inspect.ismethod(inspect.unwrap(node["tools"].bound._awrap_tool_call))
    assert node["model"].bound.afunc.__module__ == "langchain.agents.factory"


async def test_a_pause_needs_no_filter_on_logs_or_warnings(sqlite_db, caplog):
    model = ScriptedModel([reply("Hello.", usage=(90, 20))], callbacks=[BaseCallbackHandler()])

    async def think(state):
        return {"messages": [await model.ainvoke("Hello?"), await model.ainvoke("Hello again?")]}

    agent = sayso.Agent("own", graph=around(think), policy=sayso.Policy(budget={"tokens": 9}))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        run = await started(agent, sqlite_db)
        gc.collect()
    assert (run.pauses[0].call.kind, caplog.messages, caught) == ("model", [], [])
    assert logging.getLogger("langchain_core.callbacks.manager").filters == []
