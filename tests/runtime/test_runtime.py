import asyncio
import gc
import threading
import weakref

import pytest

import sayso
from sayso import Approve, Conflict, Edit, Invalid, NotFound, Runtime, examples
from sayso.ledger import lease
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, release, shop, statuses
from tests.waiting import until

PAY = [call("pay", amount=5), "Done."]


async def test_new_message_on_a_paused_thread_is_refused_unless_it_aborts(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        old = await begin(runtime)
        with pytest.raises(Conflict, match=old.pauses[0].id):
            await runtime.start("shop", "never mind", thread=old.thread)
        new = await begin(runtime, "never mind", thread=old.thread, if_paused="abort")
        assert [(run.id, run.status) for run in await runtime.runs()] == [
            (new.id, "done"),
            (old.id, "aborted"),
        ]
        assert [each.role for each in await runtime.messages(old.thread)] == [
            "user",
            "assistant",
            "tool",
            "user",
            "assistant",
        ]
    assert effects.all() == []


async def test_thread_takes_one_run_at_a_time(db, effects):
    async with Runtime([shop(effects, ["Hello.", call("slow", label="a"), "Done."])], db=db) as runtime:
        thread = (await begin(runtime)).thread
        starts = [runtime.start("shop", "go", thread=thread) for _ in range(5)]
        outcomes = await asyncio.gather(*starts, return_exceptions=True)
        release(effects)
    assert [getattr(each, "code", None) for each in outcomes].count("thread_busy") == 4


async def test_tool_gets_context_and_deps_which_nobody_else_can_set(db):
    def whoami(context: sayso.Context):
        return [context.context["customer"], context.deps.name, context.call_id]

    model = ScriptedModel([call("whoami", context={"customer": 1}), call("whoami"), "Done."])
    agent = sayso.Agent("shop", model=model, tools=[whoami])
    async with Runtime([agent], db=db, deps=threading.main_thread()) as runtime:
        run = await begin(runtime, context={"customer": 7}, interrupt=True)
        with pytest.raises(Invalid):
            await runtime.decide(run.pauses[0].id, Edit(args={"context": {"customer": 1}}))
        await decide(runtime, run.pauses[0], Approve())
        forged, real = await runtime.calls(run.id)
        assert (forged.status, real.result) == ("error", [7, "MainThread", real.id])
        with pytest.raises(Conflict, match="fixed"):
            await runtime.start("shop", "go", thread=run.thread, context={"customer": 8})


@pytest.mark.parametrize("given_to", ["runtime", "start"])
async def test_review_function_decides_in_its_own_name_or_leaves_it_to_a_person(db, effects, given_to):
    seen = []

    def small_amounts(pause):
        seen.append(amount := pause.call.args["amount"])
        return Approve() if amount < 100 else None

    agent = shop(effects, [call("pay", amount=1), call("pay", amount=500), *PAY], ask=["pay"])
    review = {"review": small_amounts}
    async with Runtime([agent], db=db, **(review if given_to == "runtime" else {})) as runtime:
        run = await begin(runtime, **(review if given_to == "start" else {}))
        assert (await decide(runtime, run.pauses[0], Approve())).status == "done"
        deciders = [pause.decisions[0].by for pause in await runtime.pauses(status="decided")]
    assert (seen, deciders) == ([1, 500, 5], ["small_amounts", "ops", "small_amounts"])


@pytest.mark.parametrize("review", [lambda pause: 1 / 0, lambda pause: True, lambda pause: Edit(args={})])
async def test_broken_review_function_leaves_the_pause_open(sqlite_db, effects, review, caplog):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=sqlite_db, review=review) as runtime:
        assert (await begin(runtime)).status == "paused"
    assert "review function failed" in caplog.text
    assert effects.all() == []


async def test_review_function_belongs_to_no_group(sqlite_db, effects):
    agent = shop(effects, PAY, rules=[sayso.Rule(tool="pay", then="ask", reviewers=["finance"])])
    async with Runtime([agent], db=sqlite_db, review=lambda pause: Approve()) as runtime:
        assert (await begin(runtime)).status == "paused"


async def test_wait_carries_a_run_on_when_a_person_elsewhere_decides_before_the_review_function(db, effects):
    async with Runtime(db=db) as elsewhere:

        async def too_late(pause):
            await elsewhere.decide(pause.id, Approve(), by="ops")
            return sayso.Reject()

        async with Runtime([shop(effects, PAY, ask=["pay"])], db=db, advance="own") as runtime:
            run = await runtime.start("shop", "go", review=too_late)
            assert (await runtime.wait(run.id, timeout=20)).status == "done"
    assert effects.names() == ["pay"]


async def test_wait_ends_with_its_runtime(db, effects):
    async with Runtime([shop(effects, PAY)], db=db, advance="none") as runtime:
        run = await runtime.start("shop", "go")
        waiting = asyncio.create_task(runtime.wait(run.id))
        await asyncio.sleep(0.1)
    with pytest.raises(sayso.SaysoError, match="not open"):
        await asyncio.wait_for(waiting, 5)


@pytest.mark.also_on_temporal
async def test_stream_tells_the_run_in_order_and_resumes_where_it_stopped(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        run = await runtime.start("shop", "go")
        before = [event async for event in runtime.stream(run.id) if event.seq]
        await runtime.decide(before[-2].pause.id, Approve(), by="ops")
        after = [event async for event in runtime.stream(run.id, after=before[-1].seq) if event.seq]
        assert [event.seq async for event in runtime.stream(run.id)] == [each.seq for each in before + after]
    told = [
        f"{each.type} {each.message.role if each.type == 'message' else each.status}"
        for each in before + after
    ]
    assert told == [
        *("run queued", "run running", "message user", "message assistant", "call waiting", "pause open", "run paused"),
        *("pause decided", "call approved", "run queued", "run running", "call running", "call done"),
        *("message assistant", "run done"),
    ]  # fmt: skip


async def test_text_streams_ahead_of_its_message_and_is_not_stored(db):
    async with Runtime(examples.agents(), db=db) as runtime:
        run = await runtime.start("calculator", "2-10*5")
        events = [event async for event in runtime.stream(run.id)]
        assert "text" not in [event.type async for event in runtime.stream(run.id)]
    assert "".join(each.text for each in events if each.type == "text").endswith("The answer is -48")
    assert [each.type for each in events[-3:]] == ["text", "message", "run"]


@pytest.mark.also_on_temporal
async def test_agent_of_the_same_name_from_elsewhere_does_not_advance_the_run(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db, origin="ours") as runtime:
        run = await begin(runtime)
    async with Runtime([shop(effects, PAY)], db=db, origin="theirs") as runtime:
        await runtime.decide(run.pauses[0].id, Approve(), by="ops")
        assert (await runtime.wait(run.id, timeout=1.5)).status == "queued"
    assert effects.all() == []


async def test_decision_made_elsewhere_wakes_the_process_that_has_the_agent(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime, Runtime(db=db) as elsewhere:
        run = await begin(runtime)
        assert (await decide(elsewhere, run.pauses[0], Approve())).status == "done"


async def test_paused_runs_hold_no_task(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        await begin(runtime)
        tasks = len(asyncio.all_tasks())
        for _ in range(20):
            await begin(runtime)
        await until(lambda: len(asyncio.all_tasks()) <= tasks)
        assert len(await runtime.pauses()) == 21


async def test_lists_come_in_pages(db, effects):
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        runs = [await begin(runtime) for _ in range(5)]
        for listing, expected in [
            (runtime.runs, [run.id for run in reversed(runs)]),
            (runtime.threads, [run.thread for run in reversed(runs)]),
            (runtime.pauses, [run.pauses[0].id for run in runs]),
        ]:
            first = await listing(limit=3)
            rest = await listing(limit=3, cursor=first.next)
            assert ([each.id for each in first + rest], len(first), rest.next) == (expected, 3, None)
        assert await runtime.find("run", runs[0].id[:8].upper()) == runs[0].id
        assert len(await runtime.pauses(name="pay", reason="action", agent="shop")) == 5
        assert await runtime.pauses(reason="cost") == []


async def test_idempotency_key_starts_one_run(db, effects):
    async with Runtime([shop(effects, PAY)], db=db) as runtime:
        runs = await asyncio.gather(*(begin(runtime, idempotency_key="order-1") for _ in range(4)))
        with pytest.raises(Conflict):
            await runtime.start("shop", "something else", idempotency_key="order-1")
    assert (len({run.id for run in runs}), len(effects.all())) == (1, 1)


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("request_", "error", "cause"),
    [
        ({"agent": "shpo"}, NotFound, 'Did you mean "shop"'),
        ({"input": "x" * 2_000_001}, Invalid, "2,000,000"),
        ({"interrupt": ["pya"]}, Invalid, 'Did you mean "pay"'),
        ({"thread": "no\0such"}, NotFound, "No thread"),
        ({"context": nested(100)}, Invalid, "nested"),
        ({"context": {"at": object()}}, Invalid, "not JSON"),
        ({"if_paused": "ignore"}, Invalid, "if_paused"),
        ({"by": "two\nlines"}, Invalid, "printable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_bad_start_names_its_cause_and_records_nothing(sqlite_db, effects, request_, error, cause):
    async with Runtime([shop(effects, PAY)], db=sqlite_db) as runtime:
        with pytest.raises(error, match=cause):
            await runtime.start(**{"agent": "shop", "input": "go", **request_})
        assert await runtime.runs() == []


@pytest.mark.also_on_temporal
async def test_failed_run_resumes_until_its_thread_moves_on(db, effects):
    script = [call("pay", amount=1), ValueError("down"), "Done.", ValueError("down"), "Hello."]
    async with Runtime([shop(effects, script)], db=db) as runtime:
        run = await begin(runtime)
        assert (run.status, "down" in run.error.message) == ("failed", True)
        await runtime.resume(run.id)
        run = await runtime.wait(run.id)
        assert await statuses(runtime, run) == ["done"]
        failed = await begin(runtime, thread=run.thread)
        await begin(runtime, thread=run.thread)
        for ended in (run, failed):
            with pytest.raises(Conflict):
                await runtime.resume(ended.id)
    assert (run.output, len(effects.all())) == ("Done.", 1)


async def test_runtime_that_is_not_open_says_so(sqlite_db):
    with pytest.raises(sayso.SaysoError, match="async with"):
        await Runtime(db=sqlite_db).runs()


async def test_runs_that_have_paused_or_ended_leave_nothing_of_their_advances_in_memory(
    db, effects, monkeypatch
):
    monkeypatch.setattr(lease, "_FLUSH_SECONDS", 0)  # as under load, when an advance's timers get to fire

    def advances():
        gc.collect()
        return sum(type(each).__name__ in ("RunGate", "Lease") for each in gc.get_objects())

    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime:
        before = advances()
        for run in await asyncio.gather(*(begin(runtime) for _ in range(20))):
            assert (await decide(runtime, run.pauses[0], Approve())).status == "done"
        assert advances() - before < 10


async def test_review_function_of_a_run_is_let_go_when_the_run_ends_elsewhere(db, effects):
    def review(pause):
        return None

    held = weakref.ref(review)
    async with Runtime([shop(effects, PAY, ask=["pay"])], db=db) as runtime, Runtime(db=db) as elsewhere:
        run = await begin(runtime, review=review)
        del review
        assert held()
        await elsewhere.abort(run.id)
        await asyncio.wait_for(until(lambda: held() is None), 10)
