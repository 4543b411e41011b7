import asyncio
from contextlib import aclosing

import pytest
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.graph import MessagesState, StateGraph

import sayso
from sayso.testing import ScriptedModel

USAGE = {"input_tokens": 900, "output_tokens": 100, "total_tokens": 1000}


class Trickling(ScriptedModel):
    """Its script has a list for each request: pieces of text, events to wait for, and errors."""

    async def _astream(self, messages, *args, **settings):
        self.requests.append(messages)
        for each in self.script[len(self.requests) - 1]:
            if isinstance(each, Exception):
                raise each
            if isinstance(each, asyncio.Event):
                await each.wait()
            else:
                yield ChatGenerationChunk(message=AIMessageChunk(each))
        yield ChatGenerationChunk(message=AIMessageChunk("", usage_metadata=USAGE))


def template(model):
    return sayso.Agent("writer", model=model)


def own_graph(model):
    async def write(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    return sayso.Agent(
        "writer", graph=StateGraph(MessagesState).add_node(write).set_entry_point("write").compile()
    )


@pytest.fixture
def followed(monkeypatch):
    """Replies stream from the start, as they do while a console is open."""
    monkeypatch.setattr("sayso.ledger.relay.Relay.wants_text", lambda *_: True)
    monkeypatch.setattr("sayso.agents.models.requests._backoff", lambda _: 0)


async def read_until(runtime, run, end):
    """The text as a reader who joins now puts it together, once it has this end."""
    text = ""
    async with asyncio.timeout(60), aclosing(runtime.stream(run.id)) as events:
        async for event in events:
            if event.type == "text":
                text = event.text if event.first else text + event.text
                if text.endswith(end):
                    break
    return text


async def replies(runtime, run):
    events = [event async for event in runtime.stream(run.id) if event.type == "message"]
    return [
        (each.message.content, each.message.detail) for each in events if each.message.role == "assistant"
    ]


@pytest.mark.parametrize("agent", [template, own_graph])
async def test_a_stopped_reply_is_kept_once_with_an_estimate_and_no_model_gets_it(db, followed, agent):
    model = Trickling([["One, ", "two, ", asyncio.Event()], ["Hello."]])
    async with (
        sayso.Runtime([agent(model)], db=db) as runtime,
        sayso.Runtime(db=db, advance="none") as other,
    ):
        run = await runtime.start("writer", "Count.")
        await read_until(runtime, run, "two, ")
        assert await read_until(runtime, run, "two, ") == "One, two, "
        await other.abort(run.id)
        usage = (await runtime.wait(run.id)).usage
        assert await replies(other, run) == [("One, two, ", {"cut_off": True})]
        assert usage.estimated and usage.replies == 1 and 0 < usage.tokens < 1000

        await runtime.wait((await runtime.start("writer", "Greet.", thread=run.thread)).id)
        assert "two" not in str(model.requests[1])
        assert (await runtime.thread(run.thread)).usage.tokens == usage.tokens + 1000


async def test_a_stopped_reply_counts_for_its_thread_though_the_next_run_has_begun(db, followed):
    go_on = asyncio.Event()
    first, second = Trickling([["One, ", asyncio.Event()]]), Trickling([["Hello.", go_on]])
    async with (
        sayso.Runtime([template(first)], db=db, advance="own") as runtime,
        sayso.Runtime([template(second)], db=db, advance="own") as other,
    ):
        stopped = await runtime.start("writer", "Count.")
        await read_until(runtime, stopped, "One, ")
        await other.abort(stopped.id)
        run = await other.start("writer", "Greet.", thread=stopped.thread)
        estimate = (await runtime.wait(stopped.id)).usage
        go_on.set()
        usage = (await other.wait(run.id)).usage
        assert estimate.tokens and (await other.thread(run.thread)).usage == estimate + usage


async def test_a_retry_replaces_the_attempt_that_broke_off_and_both_are_counted(db, followed):
    go_on = asyncio.Event()
    model = Trickling([["One, ", "tw", go_on, ConnectionError()], ["One, ", "two."]])
    async with sayso.Runtime([template(model)], db=db) as runtime:
        run, text = await runtime.start("writer", "Count."), ""
        async for event in runtime.stream(run.id):
            if event.type == "text":
                text = event.text if event.first else text + event.text
                go_on.set()
        usage = (await runtime.wait(run.id)).usage
        assert text == "One, two."
        assert await replies(runtime, run) == [("One, two.", {})]
        assert usage.estimated and usage.tokens > 1000


async def test_a_reply_that_fails_its_run_is_kept_and_a_whole_one_is_no_estimate(sqlite_db, followed):
    model = Trickling([["One, ", ValueError("Refused.")], ["Hello."]])
    async with sayso.Runtime([template(model)], db=sqlite_db) as runtime:
        failed = await runtime.wait((await runtime.start("writer", "Count.")).id)
        assert (failed.status, failed.usage.replies, failed.usage.estimated) == ("failed", 1, True)
        assert await replies(runtime, failed) == [("One, ", {"cut_off": True})]
        done = await runtime.wait((await runtime.start("writer", "Greet.")).id)
        assert (done.usage.tokens, done.usage.estimated) == (1000, False)


async def test_forgetting_a_thread_in_mid_reply_keeps_none_of_its_text(sqlite_db, followed):
    async with sayso.Runtime([template(Trickling([["One, ", asyncio.Event()]]))], db=sqlite_db) as runtime:
        run = await runtime.start("writer", "Count.")
        await read_until(runtime, run, "One, ")
        await runtime.forget(run.thread)
        await runtime.wait(run.id)
        assert await replies(runtime, run) == []


async def test_a_reader_on_another_runtime_who_joins_in_mid_reply_gets_the_text_so_far(postgres_db):
    pieces = ["é" * 9000, "two, "]
    async with (
        sayso.Runtime([template(Trickling([[*pieces, asyncio.Event()]]))], db=postgres_db) as runtime,
        sayso.Runtime(db=postgres_db, advance="none") as other,
    ):
        await other.runs()
        run = await runtime.start("writer", "Count.")
        await read_until(other, run, "two, ")
        assert await read_until(other, run, "two, ") == "".join(pieces)
        await other.abort(run.id)
