"""100 recorded runs of an airline agent, replayed through a Runtime."""

import json
from collections import Counter

import pytest
from langchain_core.messages import convert_to_messages

import sayso
from sayso.testing import ScriptedModel

WRITES = [
    "book_reservation",
    "cancel_reservation",
    "update_reservation_flights",
    "update_reservation_baggages",
    "update_reservation_passengers",
    "send_certificate",
]


@pytest.fixture(scope="module")
def recordings(shared_data):
    lines = (shared_data / "tau-airline.jsonl").read_text().splitlines()
    return [
        convert_to_messages(
            [each | {"content": each["content"] or ""} for each in json.loads(line)["messages"]]
        )
        for line in lines
    ]


def calls_in(messages):
    return [
        (call["name"], call["args"]) for each in messages if each.type == "ai" for call in each.tool_calls
    ]


async def replay(db, recordings, decision):
    """What ran, and how many calls and pauses the ledger has."""
    ran = []

    def tool(name):
        def run(**args):
            ran.append((name, args))
            return "ok"

        run.__name__ = name
        return run

    tools = [tool(name) for name in {*WRITES, *(name for each in recordings for name, _ in calls_in(each))}]
    agents = [
        # A recording may end before the model's last word.
        sayso.Agent(
            f"run-{n}",
            model=ScriptedModel([*(m for m in each if m.type == "ai"), "Bye."]),
            tools=tools,
            policy=sayso.Policy(ask=WRITES),
        )
        for n, each in enumerate(recordings)
    ]
    async with sayso.Runtime(agents, db=db) as runtime:
        calls = []
        for agent, messages in zip(agents, recordings, strict=True):
            thread = None
            for text in [each.text for each in messages if each.type == "human"]:
                run = await runtime.wait((await runtime.start(agent.name, text, thread=thread)).id)
                while run.status == "paused":
                    await runtime.decide(run.pauses[0].id, decision, by="ops")
                    run = await runtime.wait(run.id)
                assert run.status == "done", run.error
                thread = run.thread
                calls += await runtime.calls(run.id)
        return ran, Counter(call.status for call in calls), len(await runtime.pauses(status=None))


async def test_every_recorded_call_runs_once_with_its_arguments(sqlite_db, recordings):
    ran, calls, pauses = await replay(sqlite_db, recordings, sayso.Approve())
    assert (calls, pauses) == ({"done": 577}, 123)
    assert ran == [call for each in recordings for call in calls_in(each)]


async def test_no_write_runs_when_every_pause_is_rejected(sqlite_db, recordings):
    ran, calls, _ = await replay(sqlite_db, recordings, sayso.Reject())
    assert calls == {"done": 454, "rejected": 123}
    assert ran == [call for each in recordings for call in calls_in(each) if call[0] not in WRITES]
