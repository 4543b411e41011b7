"""Trying a policy on transcripts and on the ledger's own history."""

import io
import json

import pytest

import sayso
from sayso import Approve, Policy, Rule
from sayso.backtest import backtest, read_history, read_transcripts
from sayso.testing import ScriptedModel, call

WRITES = ["book_reservation", "cancel_reservation", "update_reservation_*", "send_certificate"]
USER = {"role": "user", "content": "Help"}


def asks(*calls, **fields):
    proposed = [{"id": id, "function": {"name": name, "arguments": args}} for id, name, args in calls]
    return {"role": "assistant", "content": None, "tool_calls": proposed, **fields}


def answers(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


def step(name, result="ok", args="{}", **fields):
    return [asks(("1", name, args), **fields), answers("1", result)]


def line(*messages, **fields):
    return json.dumps({"messages": [USER, *messages], **fields}).encode() + b"\n"


async def tried(data, **settings):
    policy = Policy(**settings)
    return await backtest(read_transcripts(io.BytesIO(data), "runs.jsonl", policy.prices), policy)


def gaps(report):
    return {gap.what: gap.count for gap in report.not_evaluated}


async def test_the_airline_writes_are_counted(shared_data):
    report = await tried((shared_data / "tau-airline.jsonl").read_bytes(), ask=WRITES)
    assert (report.runs, report.calls, report.pauses, report.denied) == (100, 577, 123, 0)


async def test_repeats_pauses_no_solved_airline_run_and_catches_the_failing_booking(shared_data):
    lines = (shared_data / "tau-airline.jsonl").read_bytes().splitlines(keepends=True)
    solved = await tried(b"".join(each for each in lines if json.loads(each)["solved"]), repeats=3)
    assert (solved.runs, solved.pauses) == (49, 0)

    [example] = (await tried(b"".join(lines), repeats=3)).examples
    run = json.loads(lines[int(example.where.removeprefix("line ")) - 1])
    assert (run["task"], run["trial"], example.name) == (8, 1, "book_reservation")
    loop = [each["name"] for each in example.reasons[0].detail["calls"]]
    assert loop == ["book_reservation", "think", "book_reservation", "think"]  # never twice in a row


async def test_pauses_are_counted_by_reason_and_by_tool():
    data = line(*step("pay") * 3, *step("wipe")) + line(*step("read"))
    report = await tried(data, ask=["pay", "mail"], deny=["files:wipe"], repeats=3, max_steps=3)
    assert (report.runs, report.runs_paused, report.calls, report.pauses, report.denied) == (2, 1, 5, 3, 1)
    assert report.by_reason == {"action": 3, "progress": 1}
    assert dict(report.by_tool["pay"]) == {"calls": 3, "pauses": 3, "denied": 0}
    assert (report.unmatched, report.over_max_steps) == (["mail"], 1)


async def test_results_reach_their_own_calls_when_ids_are_reused_or_out_of_order():
    def poll(progress):
        both = asks(("a", "status", "{}"), ("b", "ping", ""))
        return [both, answers("b", "pong"), answers("a", progress)]

    report = await tried(line(*poll("1%"), *poll("2%"), *poll("3%")), repeats=3)
    assert (report.by_tool["status"].pauses, report.by_tool["ping"].pauses) == (0, 1)


async def test_facts_are_not_looked_up_and_the_report_says_so(effects):
    def facts():
        effects.add("facts")

    rules = [Rule("pay", facts=facts, when="facts.total < 5", then="allow"), Rule("mail", facts=facts)]
    report = await tried(line(*step("pay"), *step("mail")), default="deny", rules=rules)
    assert (report.pauses, report.denied, gaps(report), effects.all()) == (1, 0, {"facts": 1}, [])


async def test_a_budget_is_tried_on_recorded_usage_and_missing_usage_is_reported():
    usage = {"prompt_tokens": 1_000_000, "completion_tokens": 0}
    reply = {"role": "assistant", "content": "Done", "usage": usage}
    costly = line(*step("a", usage=usage), *step("b", usage=usage), reply, USER, reply, model="gpt-4o")
    report = await tried(costly + line(*step("c")) + line(reply, model="mine"), budget={"usd": 4})
    assert (report.pauses, report.by_tool["b"].pauses, report.model_pauses) == (2, 1, 1)
    assert gaps(report) == {"usage": 1, "price": 1}


async def test_calls_with_malformed_arguments_are_counted_but_not_judged():
    report = await tried(line(*step("pay", args='{"a": '), *step("pay", args="[1]")), ask=["pay"])
    assert (report.calls, report.pauses, gaps(report)) == (2, 0, {"arguments": 2})


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + line(*step("pay", args='{"amount": 5}')),
        b"\r\n  \r\n" + line(*step("pay", args='{"amount": 5}')).replace(b"\n", b"\r\n\r\n"),
        line(*step("pay", args={"amount": 5})).rstrip(),
        line({"role": "Assistant", "function_call": {"name": "pay", "arguments": '{"amount": 5}'}}),
    ],
)
async def test_a_file_reads_the_same_however_it_was_saved(data):
    report = await tried(data, rules=[Rule(when="args.amount == 5")])
    assert (report.runs, report.calls, report.by_reason) == (1, 1, {"action": 1})


@pytest.mark.parametrize(
    ("bad", "says"),
    [
        (b'{"messages": [', "not JSON"),
        (b"[]", "should be an object"),
        (b'[\n  {"messages": []}\n]', "over several lines"),
        ('{"messages":\u00a0[]}'.encode(), "at the character '\\xa0'"),
        (b'{"turns": []}', "messages"),
        (b'{"messages": [{"role": "robot"}]}', "messages.0.role"),
        (line({"role": "assistant", "tool_calls": [{"name": "pay"}]}), "messages.1.tool_calls.0.function"),
        (line({"role": "assistant", "content": [{"type": "tool_use"}]}), "Anthropic"),
        (line().decode().encode("utf-16"), "UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_record_is_named_by_its_line(bad, says):
    with pytest.raises(sayso.Invalid) as raised:
        await tried(line() + b"\n" + bad)
    assert raised.value.message.startswith("runs.jsonl, line 3: ")
    assert says in raised.value.message


def test_a_file_is_read_one_line_at_a_time():
    file = io.BytesIO(line() * 3)
    next(read_transcripts(file, "runs.jsonl", {}))
    assert file.tell() == len(line())


async def test_the_ledgers_history_gives_the_pauses_that_the_policy_gave_live(any_shop):
    shop = any_shop
    same = call("search", query="a")
    script = [[same, same, same], same, "Done", call("refund", order="a", amount=500), call("nope"), "Done"]
    agent = shop.agent(script, repeats=3, rules=[Rule("refund", when="args.amount > 100")])
    async with shop.open(agent) as runtime:
        first = await shop.start(review=lambda pause: Approve())
        await shop.start(thread=first.thread, review=lambda pause: Approve())
        await runtime.forget((await shop.start()).thread)
        live = await runtime.pauses(status=None, thread=first.thread)
        report = await backtest(read_history(runtime, "support"), agent.policy)
    assert (report.runs, report.calls, report.pauses) == (2, 6, len(live))
    assert report.by_reason == {"progress": 1, "action": 1}


async def test_a_workers_calls_in_the_history_answer_to_its_policy_and_its_supervisors(shop):
    worker = shop.agent([call("book"), call("search", query="a"), "Done"], name="clerk")
    model = ScriptedModel([call("clerk", task="Go"), "Done"])
    async with shop.open(sayso.Agent("boss", template="meta", model=model, workers=[worker])) as runtime:
        await shop.start()
        workers = {("clerk",): Policy(ask=["search"])}
        report = await backtest(read_history(runtime, "boss"), Policy(deny=["book"]), workers)
    assert (report.calls, report.by_tool["search"].pauses, report.by_tool["book"].denied) == (3, 1, 1)
