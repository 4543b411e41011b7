"""One model object in many runs, against a server that keeps its connections open as a provider does."""

import asyncio
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import sayso
from sayso.agents.models import requests
from sayso.terminal import event_loop
from sayso.testing import ScriptedModel, call
from tests.agents.graphs.runs import started
from tests.agents.graphs.test_own_graph import agent_of, by_hand
from tests.agents.models.test_finish_reasons import CLIENTS, anthropic, chat, client, gemini, ollama, template


@pytest.fixture(autouse=True)
def as_in_a_new_process(monkeypatch):
    shared = event_loop._SharedLoop()
    monkeypatch.setattr(event_loop, "_shared", shared)
    yield
    shared.close()


@pytest.fixture(params=[anthropic, chat, gemini, ollama])
def model(request, provider):
    provider.keeps_connections = True
    provider.replies += [request.param(CLIENTS[request.param][0], "Hello.", 0, False)] * 20
    return client(request.param, provider)


def test_agents_share_a_model_in_a_script_in_threads_and_in_a_running_loop(model, provider, sqlite_db):
    def hello(agent):
        return sayso.run(agent, "Hi.", db=sqlite_db).output

    async def in_a_loop(agent):
        return hello(agent)

    agents = [template(model, []), agent_of(by_hand(model, []))] * 2
    outputs = [hello(agent) for agent in agents]
    with ThreadPoolExecutor(4) as threads:
        outputs += threads.map(hello, agents)
    outputs += [asyncio.run(in_a_loop(agents[1])), hello(agents[1])]
    assert (outputs, len(provider.requests)) == (["Hello."] * 10, 10)


def test_a_template_gets_past_a_connection_of_another_loop(model, sqlite_db, monkeypatch):
    monkeypatch.setattr(requests, "_backoff", lambda attempt: 0)
    agent = template(model, [])

    async def on_my_loop_and_then_saysos():
        return [await started(agent, sqlite_db), sayso.run(agent, "Hi.", db=sqlite_db)]

    runs = [asyncio.run(started(agent, sqlite_db)), *asyncio.run(on_my_loop_and_then_saysos())]
    assert [run.error or run.output for run in runs] == ["Hello."] * 3


def calling(tool):
    return template(ScriptedModel([call(tool.__name__), lambda messages: messages[-1].text]), [tool])


def test_a_scripts_async_tool_runs_on_its_thread_and_may_call_run_itself(sqlite_db):
    async def inner() -> str:
        answer = sayso.run(template(ScriptedModel(["Inner"]), []), "Hi.", db=sqlite_db).output
        return f"{answer} {threading.current_thread().name}"

    with ThreadPoolExecutor(1) as thread:  # which leaves the loop with a background thread
        assert thread.submit(sayso.run, calling(inner), "Go.", db=sqlite_db).result().status == "done"
    assert sayso.run(calling(inner), "Go.", db=sqlite_db).output == "Inner MainThread"


def test_a_threads_run_outlives_that_of_the_main_thread(sqlite_db):
    begun, main_ended, others = threading.Event(), threading.Event(), []

    def slow() -> str:
        begun.set()
        return str(main_ended.wait(60))

    def start_another() -> str:
        model = ScriptedModel([call("slow"), "Late."])
        others.append(thread.submit(sayso.run, agent_of(by_hand(model, [slow])), "Go.", db=sqlite_db))
        return str(begun.wait(60))

    with ThreadPoolExecutor(1) as thread:
        assert sayso.run(calling(start_another), "Go.", db=sqlite_db).output == "True"
        main_ended.set()
    assert others[0].result().output == "Late."


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_gets_a_loop_of_its_own(sqlite_db):
    def hello():
        assert sayso.run(template(ScriptedModel(["Hello."]), []), "Hi.", db=sqlite_db).output == "Hello."

    with ThreadPoolExecutor(1) as thread:
        thread.submit(hello).result()
    child = multiprocessing.get_context("fork").Process(target=hello)
    child.start()
    child.join()
    hello()
    assert child.exitcode == 0
