"""`sayso.Gate` when processes die or fork, and when the way to the server fails."""

import io
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import sayso
from sayso import Approve, Pending, Policy, Respond
from sayso.adapters import remote
from sayso.server import bounds
from tests.server.receiver import receiving

PROGRAM = """
import json, os, pathlib, signal, sys
import sayso
from sayso.gate import caller

caller.CLAIM_SECONDS = 1.0
settings, file, then = json.loads(sys.argv[1]), pathlib.Path(sys.argv[2]), sys.argv[3]
gate = sayso.Gate("support", **settings)

@gate.tool
def send(to: str) -> str:
    with file.open("a") as sent:
        print(to, file=sent)
    if then != "return":
        os.kill(os.getpid(), getattr(signal, then))
    return "Sent."

with gate.thread("ticket"):
    print(send("a@example.com"))
print([name for name in sys.modules if name.startswith(("langchain", "langgraph"))])
"""


def program(place, folder, then):
    command = [sys.executable, "-c", PROGRAM, json.dumps(place.settings()), folder / "sent", then]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_after_a_kill_inside_the_function_nothing_runs_again_until_a_person_has_spoken(place, tmp_path):
    assert program(place, tmp_path, "SIGKILL").wait() == -signal.SIGKILL
    with program(place, tmp_path, "return") as again:
        pause = place.next_pause()
        assert [reason.kind for reason in pause.reasons] == ["unknown_outcome"]
        gate = place.gate()

        def send(to: str): ...

        with gate.thread("ticket"), pytest.raises(Pending):
            gate.run(send, {"to": "a@example.com"}, wait=0)
        place.decide(Respond(result="It arrived."))
        assert again.stdout.read() == "It arrived.\n[]\n"
    assert (tmp_path / "sent").read_text() == "a@example.com\n"


def test_the_result_of_a_process_that_was_frozen_past_its_claim_is_recorded_as_late(file_place, tmp_path):
    with program(file_place, tmp_path, "SIGSTOP") as frozen:
        pause = file_place.next_pause()
        os.kill(frozen.pid, signal.SIGCONT)
        assert frozen.stdout.readline() == "Sent.\n"
    now = file_place.next_pause()
    assert (now.id, now.call.status, now.call.late) == (
        pause.id,
        "unknown",
        {"status": "done", "result": "Sent."},
    )


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
def test_forked_workers_and_their_parent_go_on_using_one_gate(place):
    gate = place.gate()

    @gate.tool
    def note(number: int) -> int:
        return number

    note(0)
    workers = [multiprocessing.get_context("fork").Process(target=note, args=[each]) for each in (1, 2)]
    for worker in workers:
        worker.start()
    note(3)
    for worker in workers:
        worker.join()
    note(4)
    assert sorted(call.result for call in place.calls()) == [0, 1, 2, 3, 4]


def losing_each_first_answer(application, lost):
    """The server does its work, and the connection breaks before the client hears of it."""

    async def lossy(scope, receive, send):
        if scope["method"] != "POST" or (route := scope["path"].rpartition("/")[2]) in lost:
            return await application(scope, receive, send)
        lost.add(route)

        async def swallow(message):
            if message["type"] == "http.response.start":
                await send(message)

        return await application(scope, receive, swallow)

    return lossy


def test_a_request_whose_answer_is_lost_is_sent_again_and_counts_once(server, effects):
    lost = set()
    server.wrap = lambda application: losing_each_first_answer(application, lost)
    gate = server.gate()

    def note():
        effects.add("note")

    def refund():
        effects.add("refund")

    gate.run(note)
    assert lost == {"calls", "result"}
    for decision, result in [(Approve(), None), (Respond(result="Done by hand."), "Done by hand.")]:
        with gate.thread("ticket"):
            with pytest.raises(Pending):
                gate.run(refund, wait=0)
            server.decide(decision)
            lost.clear()
            assert gate.run(refund, wait=0) == result
            assert ("claim" in lost) == (decision.type == "approve")
    assert ([name for name, _ in effects.all()], server.statuses()) == (
        ["note", "refund"],
        ["done", "done", "answered"],
    )


def test_a_wait_goes_on_when_the_server_restarts(server):
    def refund():
        return "Refunded."

    with ThreadPoolExecutor() as elsewhere:
        held = elsewhere.submit(server.gate().run, refund)
        server.next_pause()
        server.stop()
        time.sleep(0.3)
        server.start()
        server.decide(Approve())
        assert held.result() == "Refunded."


def test_nothing_runs_while_the_server_cannot_be_reached(server, effects, monkeypatch):
    def note():
        effects.add("note")

    monkeypatch.setattr(remote, "FIRST_PATIENCE", 0.1)
    gate = server.gate()
    server.stop()
    with pytest.raises(sayso.LedgerError, match="cannot be reached"):
        gate.run(note)
    assert effects.all() == []


def test_a_client_that_is_too_fast_waits_as_the_server_asks(server, monkeypatch):
    monkeypatch.setattr(bounds, "PROPOSAL_BURST", 1)
    monkeypatch.setattr(bounds, "PROPOSALS_PER_SECOND", 1)
    statuses = []

    def watching(application):
        async def watch(scope, receive, send):
            async def note(message):
                if scope["path"] == "/api/calls" and message["type"] == "http.response.start":
                    statuses.append(message["status"])
                await send(message)

            await application(scope, receive, note)

        return watch

    def ping():
        return "pong"

    server.wrap = watching
    gate = server.gate(Policy())
    assert [gate.run(ping) for _ in range(2)] == ["pong"] * 2
    assert statuses in ([201, 429, 201], [201, 201])  # the second, on a machine too slow to break the limit


def test_the_servers_refusals_are_raised_as_sayso_errors(server):
    def note(): ...

    server.start(callers=["someone else"])
    with pytest.raises(sayso.Forbidden, match="not among the callers"):
        server.gate().run(note)
    with (
        sayso.Gate("suport", **server.settings()) as gate,
        pytest.raises(sayso.NotFound, match="external = true"),
    ):
        gate.run(note)


def test_a_gate_on_a_ledger_sends_its_notifications(sqlite_db):
    def refund(): ...

    with receiving() as receiver:
        notify = sayso.Notify(webhook={"url": receiver.url, "secret": "whsec_" + "c2VjcmV0" * 4})
        gate = sayso.Gate("support", policy=Policy(ask=["refund"]), db=sqlite_db, notify=notify)
        with gate, pytest.raises(Pending) as raised:
            gate.run(refund, wait=0)
        assert raised.value.pause.id in receiver.posts[0].body.decode()


def test_a_new_key_does_not_repeat_a_call_whose_outcome_is_unknown_without_asking(place, effects):
    gate = place.gate()

    def send(to: str):
        effects.add("send", to=to)
        raise TimeoutError

    with gate.thread("ticket"):
        for key, to, error in [("1", "ada", TimeoutError), ("2", "ada", Pending), ("3", "bob", TimeoutError)]:
            with pytest.raises(error):
                gate.run(send, {"to": to}, key=key, wait=0)
    assert [args["to"] for _, args in effects.all()] == ["ada", "bob"]


def test_one_process_runs_the_same_call_under_two_keys_at_once(file_place):
    gate, started = file_place.gate(), []

    def note():
        started.append(True)
        return len(started) == 1 and gate.run(note, key="inner", wait=0)

    with gate.thread("ticket"):
        gate.run(note, key="outer")
    assert file_place.statuses() == ["done", "done"]


OUTLIVING = """
import json, sys, threading
import sayso

gate = sayso.Gate("support", **json.loads(sys.argv[1]))

@gate.tool
def note():
    threading.main_thread().join()
    return "Noted."

def work():
    with gate:
        print(note())
    print(note())

threading.Thread(target=work).start()
"""


def test_a_thread_goes_on_making_calls_after_the_main_thread_has_ended(place):
    gate_settings = json.dumps(place.settings())
    ended = subprocess.run([sys.executable, "-c", OUTLIVING, gate_settings], capture_output=True, timeout=90)
    assert (ended.stdout, ended.stderr) == (b"Noted.\nNoted.\n", b"")
    assert place.statuses() == ["done", "done"]


def test_closing_a_gate_does_not_cut_off_a_call_that_is_under_way(file_place):
    gate = file_place.gate()

    def refund():
        gate.close()
        return "Refunded."

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gate.run, refund)
        file_place.next_pause()
        gate.close()
        file_place.decide(Approve())
        assert waiting.result() == "Refunded."
    assert file_place.statuses() == ["done"]


def test_a_function_that_makes_its_own_call_again_does_not_wait_for_itself(file_place):
    gate, tries = file_place.gate(), []

    @gate.tool
    def fetch(url: str):
        tries.append(url)
        return "Fetched." if len(tries) == 3 else fetch(url)

    def step():
        gate.run(step, key="1")

    with gate.thread("ticket"):
        assert fetch("a") == "Fetched."
        with pytest.raises(sayso.Conflict, match="inside which"):
            gate.run(step, key="1")
    assert file_place.statuses() == ["done", "done", "done", "error"]


def test_recording_a_result_does_not_use_up_its_iterators(local):
    def export():
        return {"file": io.StringIO("a\nb"), "rows": map(str, [1, 2])}

    got = local.gate().run(export)
    assert (got["file"].read(), list(got["rows"])) == ("a\nb", ["1", "2"])
    assert "left for its caller" in local.calls()[0].result["rows"]


def test_an_outcome_that_stays_unknown_holds_up_only_the_first_repeat(place):
    gate, polls = place.gate(), []

    def poll():
        polls.append(True)
        if len(polls) == 1:
            raise TimeoutError

    with gate.thread("ticket"):
        with pytest.raises(TimeoutError):
            gate.run(poll, key="1")
        place.decide(sayso.Reject())
        with pytest.raises(Pending):
            gate.run(poll, key="2", wait=0)
        place.decide(Approve())
        for key in "23":
            gate.run(poll, key=key, wait=0)
    assert place.statuses() == ["unknown", "done", "done"]
