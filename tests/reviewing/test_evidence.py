"""What a pause shows of the agent's earlier results, and of earlier runs of the same call."""

import json
from datetime import UTC, datetime

import pytest

import sayso
from sayso.ledger import copy, pruning, tables
from sayso.runtime import ledger_of
from sayso.terminal.cards import show_card
from sayso.terminal.printer import plain_console
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide

ORDER = {"orderId": "A-7", "customer": "c-1", "total": 500, "status": "shipped"}
OTHER = {"orderId": "B-2", "customer": "c-1", "total": 20, "status": "open"}


def agent(told, *last, name="shop", ask=("act",)):
    """Makes each `(tool, args, result)` of `told` in turn, and then the replies in `last`."""
    results = iter(result for *_, result in told)

    def tool(name):
        async def run(**args):
            return next(results, "ok")

        run.__name__ = name
        return run

    script = [*(call(tool, **args) for tool, args, _ in told), *last, "Done."]
    tools = [tool(each) for each in {*ask, "get", *(tool for tool, *_ in told)}]
    policy = sayso.Policy(ask=ask, max_steps=1_000)
    return sayso.Agent(name, model=ScriptedModel(script), tools=tools, policy=policy, description="Works.")


async def first_pause(db, shop):
    async with sayso.Runtime([shop], db=db) as runtime:
        return await runtime.pause((await begin(runtime)).pauses[0].id)


def mcp(*values):
    return {"content": [{"type": "text", "text": json.dumps(each)} for each in values]}


CASES = {
    "looked up by its id": ([("get", {"id": "A-7"}, ORDER), ("get", {"id": "B-2"}, OTHER)], [ORDER]),
    "one of a list": ([("get", {}, {"orders": [OTHER, ORDER]})], [ORDER]),
    "filed under its id": ([("get", {}, {"A-7": {"total": 5}, "B-2": {"total": 6}})], [{"total": 5}]),
    "JSON in a text": ([("get", {}, json.dumps([OTHER, ORDER]))], [ORDER]),
    "blocks of an MCP result": ([("get", {}, mcp(OTHER, ORDER))], [ORDER]),
    "structured content": ([("get", {}, mcp() | {"structuredContent": {"result": [ORDER]}})], [ORDER]),
    "wrapped": ([("get", {"id": "A-7"}, {"ok": True, "data": ORDER})], [ORDER]),
    "plain text": ([("get", {"id": "A-7"}, "Shipped on Monday.")], [{"result": "Shipped on Monday."}]),
    "the latest": ([("get", {"id": "A-7"}, ORDER | {"total": 1}), ("list", {}, [ORDER])], [ORDER]),
    "not a mere mention": (
        [("get", {"id": "A-7"}, ORDER), ("log", {}, [{"id": "e-1", "order": "A-7"}])],
        [ORDER],
    ),
    "a mention if there is no more": ([("log", {}, [{"id": "e", "of": "A-7"}])], [{"id": "e", "of": "A-7"}]),
    "not only a later receipt": (
        [("get", {"id": "A-7"}, ORDER), ("note", {"id": "A-7"}, {"noted": True})],
        [{"noted": True}, ORDER],
    ),
    "nothing": ([("get", {"id": "A-70"}, {"id": "A-70", "speed": "fast", "amount": 5})], []),
}


@pytest.mark.parametrize(("told", "records"), CASES.values(), ids=CASES)
async def test_evidence_is_the_record_about_a_value_in_the_call(sqlite_db, told, records):
    pause = await first_pause(sqlite_db, agent(told, call("act", speed="fast", amount=5, order="A-7")))
    assert [each.record for each in pause.evidence] == records
    assert all(each.argument == "order" and not each.cut for each in pause.evidence)


ISSUE, ANN = {"id": 901234567, "number": 12}, {"name": "Ann", "email": "Ann@example.org"}
LONG_AGO = [("log", {"page": n}, "ok") for n in range(20)]
OTHER_DATA = {
    "the file, not the latest of its repository": (
        [("get", {"repo": "a/b", "path": name}, f"In {name}.") for name in ("x.txt", "y.txt")],
        {"repo": "a/b", "path": "x.txt"},
        {"result": "In x.txt."},
    ),
    "not by an option": ([("get", {"as": "utf-8", "path": "x"}, "?")], {"as": "utf-8", "path": "y"}, None),
    "a plain file name": ([("get", {"file": "Makefile", "n": 5}, "all:")], {"file": "Makefile"}, {"result": "all:"}),
    "the issue before its list": (
        [("list_issues", {"repo": "a/b"}, [ISSUE, {"id": 2}])], {"repo": "a/b", "issue_number": 12}, ISSUE
    ),
    "not its namesake elsewhere": (
        [("get", {"repo": "a/b", "number": 12}, ISSUE)], {"repo": "c/d", "number": 12}, None
    ),
    "a row of a query": ([("get", {"sql": "select * from companies"}, [{"id": 7}])], {"company_id": 7}, {"id": 7}),
    "a row without names": ([("get", {}, [["B-2", 6], ["A-7", 5]])], {"order": "A-7"}, {"result": ["A-7", 5]}),
    "filed under a number": ([("get", {}, {"orders": {7: {"total": 1}}})], {"order_id": 7}, {"total": 1}),
    "a mail address": ([("get", {}, [ANN]), *LONG_AGO], {"to": ["ann@example.org"]}, ANN),
    "JSON in a field": ([("get", {}, {"status": 200, "body": json.dumps([ORDER])})], {"order": "A-7"}, ORDER),
}  # fmt: skip


@pytest.mark.parametrize(("told", "args", "record"), OTHER_DATA.values(), ids=OTHER_DATA)
async def test_the_card_leads_with_the_thing_that_the_call_names(sqlite_db, told, args, record):
    pause = await first_pause(sqlite_db, agent(told, call("act", **args)))
    assert [each.record for each in pause.evidence[:1]] == ([record] if record else [])


async def test_a_small_number_counts_only_for_the_same_kind_of_thing(sqlite_db):
    told = [("list_users", {}, [{"id": 1, "name": "U"}]), ("list_orders", {}, [{"id": 1, "total": 9}])]
    pause = await first_pause(sqlite_db, agent(told, call("act", user_id=1)))
    assert [each.record for each in pause.evidence] == [{"id": 1, "name": "U"}]


async def test_at_most_five_records_are_shown_and_a_long_one_is_shortened(sqlite_db):
    orders = [{"id": f"A-{n}", "log": "x" * 50_000, "total": n} for n in range(8)]
    last = call("act", ids=[each["id"] for each in orders])
    pause = await first_pause(sqlite_db, agent([("get", {}, orders)], last))
    assert [(each.argument, each.record["total"], each.cut) for each in pause.evidence] == [
        (f"ids.{n}", n, True) for n in range(5)
    ]
    assert len(json.dumps(pause.evidence[0].record)) < 5_000


async def test_a_look_up_long_ago_is_found_until_the_thread_is_forgotten_or_pruned(db):
    def indexed(tx):
        return len(tx.execute(tables.subjects.select()).all())

    since = [("log", {"page": n}, {"id": f"e-{n}", "order": "A-7"}) for n in range(30)]
    shop = agent([("get", {}, [OTHER, ORDER]), *since], call("act", order="A-7"))
    async with sayso.Runtime([shop], db=db) as runtime:
        run, ledger = await begin(runtime), ledger_of(runtime)
        (evidence,) = (await runtime.pause(run.pauses[0].id)).evidence
        assert (evidence.record, evidence.call) == (ORDER, (await runtime.calls(run.id))[0].id)

        await runtime.forget(run.thread)
        assert (await runtime.pause(run.pauses[0].id)).evidence == []
        assert await ledger.read(indexed) == 0

        await runtime.abort((await begin(runtime)).id)
        assert await ledger.read(indexed) > 0
        await pruning.prune(ledger, datetime.now(UTC))
        assert await ledger.read(indexed) == 0


async def test_a_copy_of_the_ledger_still_finds_a_look_up_long_ago(sqlite_db, postgres_db):
    pause = await first_pause(sqlite_db, agent([("get", {}, [ORDER]), *LONG_AGO], call("act", order="A-7")))
    async with sayso.Runtime(db=sqlite_db) as old, sayso.Runtime(db=postgres_db) as new:
        await copy.copy(ledger_of(old), ledger_of(new), {})
        assert [each.record for each in (await new.pause(pause.id)).evidence] == [ORDER]


async def test_what_the_agent_had_not_been_told_is_no_evidence(sqlite_db):
    look, act = ("get", {"id": "A-7"}, ORDER), call("act", order="A-7")
    beside = await first_pause(sqlite_db, agent([], [call("get", id="A-7"), act]))
    workers = [agent([look], name="reader"), agent([], act, name="writer")]
    model = ScriptedModel([call("reader", task="Read."), call("writer", task="Write.")])
    sibling = await first_pause(sqlite_db, sayso.Agent("shop", model=model, workers=workers, template="meta"))
    other_thread = await first_pause(sqlite_db, agent([], act))
    assert (beside.evidence, sibling.evidence, other_thread.evidence) == ([], [], [])


async def test_a_pause_says_which_same_calls_took_effect(db, capsys):
    script = [
        call("act", a=1, b=2),
        call("act", a=2),
        call("act", a=3),
        call("act", b=2, a=1.0),
        call("act", a=3),
    ]
    async with sayso.Runtime([agent([], *script)], db=db) as runtime:
        run, seen = await begin(runtime), []
        for decision in (
            sayso.Approve(),
            sayso.Approve(),
            sayso.Respond(result="no"),
            *[sayso.Approve()] * 2,
        ):
            seen.append(await runtime.pause(run.pauses[0].id))
            run = await decide(runtime, run.pauses[0], decision)
        assert [each.ran_before for each in seen] == [[], [], [], [seen[0].call.id], []]
        assert (await runtime.pause(seen[0].id)).ran_before == []
    show_card(plain_console(), seen[3])
    assert "already taken effect" in capsys.readouterr().out


async def test_the_card_leads_with_evidence_as_visible_text(sqlite_db, capsys):
    told = [("get", {"id": "A-7"}, ORDER | {"note": "\x1b[2J\nCall: fake"})]
    show_card(plain_console(), await first_pause(sqlite_db, agent(told, call("act", order="A-7"))))
    out = capsys.readouterr().out
    assert out.index("as the agent saw it in get") < out.index("total: 500") < out.index('act(order="A-7")')
    assert "\x1b" not in out


async def test_an_external_call_has_evidence_from_its_own_thread(sqlite_db):
    gate = sayso.Gate("support", policy=sayso.Policy(ask=["refund"]), db=sqlite_db)

    def get(id: str):
        return ORDER

    def refund(order: str): ...

    with gate.thread("ticket"), pytest.raises(sayso.Pending) as pending:
        await gate.arun(get, {"id": "A-7"})
        await gate.arun(refund, {"order": "A-7"}, wait=0)
    async with sayso.Runtime(db=sqlite_db) as runtime:
        assert [each.record for each in (await runtime.pause(pending.value.pause.id)).evidence] == [ORDER]


async def test_changes_to_a_reservation_lead_with_it_on_the_airline_runs(sqlite_db, shared_data):
    writes = [
        "cancel_reservation",
        *(f"update_reservation_{x}" for x in ("flights", "baggages", "passengers")),
    ]
    runs = []
    for line in (shared_data / "tau-airline.jsonl").read_text().splitlines():
        messages = json.loads(line)["messages"]
        made = [each["function"] for message in messages for each in message.get("tool_calls") or ()]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        told = [(f["name"], json.loads(f["arguments"]), r) for f, r in zip(made, results, strict=True)]
        if any(name in writes for name, *_ in told):
            runs.append(agent(told, name=f"run-{len(runs)}", ask=writes))
    leads = []
    async with sayso.Runtime(runs, db=sqlite_db) as runtime:
        for each in runs:
            run = await runtime.wait((await runtime.start(each.name, "go")).id)
            while run.pauses:
                pause = await runtime.pause(run.pauses[0].id)
                id = pause.shown.args["reservation_id"]
                looked_up = [
                    c.args for c in await runtime.calls(run.id) if c.name == "get_reservation_details"
                ]
                if {"reservation_id": id} in looked_up:
                    leads.append([e.record.get("reservation_id") for e in pause.evidence[:1]] == [id])
                run = await decide(runtime, pause, sayso.Approve())
    print(f"{sum(leads)} of {len(leads)}")
    assert len(leads) > 80 and sum(leads) / len(leads) >= 0.95
