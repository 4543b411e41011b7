"""What holds for each adapter, with the real framework on a scripted model."""

import json
import multiprocessing
import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from sayso import Approve, Edit, Invalid, Pending, Policy, Reject, Respond
from sayso.gate import caller
from tests.adapters.frameworks.scripts import IS_APART, REQUEST, Use
from tests.adapters.places import soon

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")

# ADK has an environment of its own, in which test_apart.py runs this file again.
FRAMEWORKS = ["on_adk"] if IS_APART else ["on_openai_agents", "on_pydantic_ai", "on_langgraph"]
also_with_a_tool_node = pytest.mark.parametrize(
    "framework", FRAMEWORKS if IS_APART else [*FRAMEWORKS, "on_langgraph.ToolNodeDriver"]
)
REFUND = Use("refund", {"order": "A-7", "amount": 500})
REFUNDED = ("refund", {"order": "A-7", "amount": 500, "currency": "EUR"})
FORK = multiprocessing.get_context("fork")


@pytest.fixture(params=FRAMEWORKS)
def framework(request):
    return request.param


def dies(step):
    def run():
        caller.CLAIM_SECONDS = 1.0
        step()

    process = FORK.Process(target=run)
    process.start()
    process.join()
    return process.exitcode == -signal.SIGKILL


def test_a_call_is_held_until_it_is_approved(file_place, drive, effects):
    with ThreadPoolExecutor() as elsewhere:
        run = elsewhere.submit(drive(file_place, [REFUND]).start)
        pause = soon(lambda: (run.done() and [run.result()]) or file_place.ask("pauses"))[0]
        assert (pause.shown.args, effects.all()) == (REFUNDED[1], [])
        file_place.decide(Approve())
        [told] = run.result().told
    assert "Refunded 500 EUR on A-7." in told
    assert effects.all() == [REFUNDED]
    [call] = file_place.calls()
    assert (call.result, file_place.ask("runs")[0].input) == ("Refunded 500 EUR on A-7.", REQUEST)


def test_a_paused_run_goes_on_in_another_process(framework, local, drive, effects, tmp_path):
    saved = drive(local, [REFUND], wait=0).start().saved
    assert saved and effects.all() == []
    local.decide(Approve())
    job = (framework, local.settings(), ["refund"], effects.path, [[REFUND]], saved)
    (file := tmp_path / "job").write_bytes(pickle.dumps(job))
    told = subprocess.check_output([sys.executable, "-m", "tests.adapters.frameworks.scripts", file])
    assert "Refunded 500 EUR on A-7." in json.loads(told)[0]
    assert (effects.all(), local.statuses()) == ([REFUNDED], ["done"])


@pytest.mark.parametrize("flagged", [False, True], ids=["plainly", "approved in the framework"])
@also_with_a_tool_node
def test_going_on_before_the_decision_runs_nothing_and_loses_nothing(local, drive, effects, flagged):
    saved = drive(local, [REFUND], wait=0).start().saved
    with suppress(Pending):  # from a framework that cannot pause at that point
        saved = drive(local, [REFUND], wait=0).go_on(saved, flagged).saved
    assert (effects.all(), local.statuses()) == ([], ["waiting"])
    local.decide(Approve())
    assert drive(local, [REFUND], wait=0).go_on(saved).saved is None
    assert effects.all() == [REFUNDED]


def test_a_rejection_holds_against_the_frameworks_own_approval_and_the_model_is_told(local, drive, effects):
    saved = drive(local, [REFUND], wait=0).start().saved
    local.decide(Reject(message="Too much."))
    [told] = drive(local, [REFUND], wait=0).go_on(saved, flagged=True).told
    assert "A reviewer rejected this call" in told and "Too much." in told
    assert effects.all() == []


def test_an_edit_is_what_runs_and_the_model_is_told(file_place, drive, effects):
    saved = drive(file_place, [REFUND], wait=0).start().saved
    with pytest.raises(Invalid, match="amount"):
        file_place.decide(Edit(args={"order": "A-7", "amount": "lots"}))
    file_place.decide(Edit(args={"order": "A-7", "amount": 50}))
    for _ in ("the process that runs it", "one that finds it done"):
        [told] = drive(file_place, [REFUND], wait=0).go_on(saved).told
        assert "A reviewer changed this call" in told and "Refunded 50 EUR on A-7." in told
    assert effects.all() == [("refund", {"order": "A-7", "amount": 50, "currency": "EUR"})]


@also_with_a_tool_node
def test_parallel_calls_are_decided_one_by_one(local, drive, effects):
    calls = [Use("refund", {"order": order, "amount": 5}, order) for order in "ABC"]
    calls += [Use("note", {"text": "slow"}, "D"), Use("wipe", {}, "E")]
    saved = drive(local, calls, wait=0).start().saved
    assert effects.names() == ["note"]
    pauses = {each.shown.args["order"]: each.id for each in local.ask("pauses")}
    local.ask("decide", pauses["C"], Approve(), by="ops")
    with suppress(Pending):
        saved = drive(local, calls, wait=0).go_on(saved).saved
    assert effects.names() == ["note", "refund"]
    local.ask("decide", pauses["A"], Reject(message="Not A."), by="ops")
    local.ask("decide", pauses["B"], Edit(args={"order": "B", "amount": 1}), by="ops")
    told = drive(local, calls, wait=0).go_on(saved).told
    for expected in ["Not A.", "Refunded 1 EUR on B", "Refunded 5 EUR on C", "Noted slow", "policy denied"]:
        assert sum(expected in each for each in told) == 1
    assert [args.get("order") for _, args in effects.all()] == [None, "C", "B"]
    assert len({run.thread for run in local.ask("runs")}) == 1


def test_two_processes_that_go_on_from_one_saved_state_have_one_effect(file_place, drive, effects):
    saved = drive(file_place, [REFUND], wait=0).start().saved
    file_place.decide(Approve())
    again, results, together = drive(file_place, [REFUND], wait=0), FORK.SimpleQueue(), FORK.Barrier(2)

    def go_on():
        together.wait()
        results.put(again.go_on(saved).told)

    processes = [FORK.Process(target=go_on) for _ in range(2)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
        assert process.exitcode == 0
    first, second = results.get(), results.get()
    assert first == second and "Refunded 500 EUR on A-7." in first[0]
    assert effects.all() == [REFUNDED]


def test_after_a_kill_inside_the_tool_a_person_says_what_happened(local, drive, effects):
    saved = drive(local, [REFUND], wait=0).start().saved
    local.decide(Approve())
    assert dies(lambda: drive(local, [REFUND], wait=0, dying=True).go_on(saved))
    with suppress(Pending):
        assert drive(local, [REFUND], wait=0).go_on(saved).saved
    assert [reason.kind for reason in local.next_pause().reasons] == ["unknown_outcome"]
    local.decide(Respond(result="It went through."))
    assert "It went through." in drive(local, [REFUND], wait=0).go_on(saved).told[0]
    assert effects.all() == [REFUNDED]


def test_a_program_that_starts_over_after_a_kill_does_not_repeat_an_allowed_call(local, drive, effects):
    def start(id, **more):
        driver = drive(local, [Use("note", {"text": "once"}, id)], wait=0, **more)
        with driver.gate.thread("ticket-41"):
            return driver.start()

    assert dies(lambda: start("call_1", dying=True))
    assert start("call_2").saved
    assert (effects.names(), local.statuses()[1]) == (["note"], "waiting")


def test_the_same_call_with_the_same_id_in_another_run_is_another_call(local, drive, effects):
    for decision in (Approve(), Reject()):
        driver = drive(local, [REFUND], wait=0)
        with driver.gate.thread("ticket-41"):
            saved = driver.start().saved
            local.decide(decision)
            driver.go_on(saved)
    assert (effects.all(), local.statuses()) == ([REFUNDED], ["done", "rejected"])
    assert len({run.thread for run in local.ask("runs")}) == 1


OTHER = Use("refund", {"order": "B-2", "amount": 9})
CARELESS_IDS = {
    "the same call in the next reply": [[REFUND], [REFUND]],
    "another call in the next reply": [[REFUND], [OTHER]],
    "the same call in one reply": [[REFUND, REFUND]],
    "another call in one reply": [[REFUND, OTHER]],
    "no id": [[REFUND._replace(id=None)], [REFUND._replace(id=None)]],
}
# The framework itself ends the run, or drops the second call. The number is that of the calls which it lets by.
STOPPED_BY_THE_FRAMEWORK = {
    ("on_openai_agents", "the same call in the next reply"): 1,
    ("on_openai_agents", "another call in the next reply"): 1,
    ("on_openai_agents", "the same call in one reply"): 1,
    ("on_openai_agents", "another call in one reply"): 0,
    ("on_openai_agents", "no id"): 0,
    ("on_pydantic_ai", "the same call in one reply"): 0,
    ("on_pydantic_ai", "another call in one reply"): 0,
}


@pytest.mark.parametrize("case", CARELESS_IDS)
@also_with_a_tool_node
def test_a_repeated_or_missing_call_id_never_shares_an_approval(framework, local, drive, effects, case):
    script, approved = CARELESS_IDS[case], 0
    try:
        saved = drive(local, *script, wait=0).start().saved
        while saved:
            for pause in local.ask("pauses"):
                local.ask("decide", pause.id, Approve(), by="ops")
                approved += 1
            saved = drive(local, *script, wait=0).go_on(saved).saved
    except Exception as error:
        assert (framework, case) in STOPPED_BY_THE_FRAMEWORK, error
        assert type(error).__name__ in ("ModelBehaviorError", "MaxTurnsExceeded", "UnexpectedModelBehavior")
    expected = STOPPED_BY_THE_FRAMEWORK.get((framework, case), 2)
    assert (approved, len(effects.all()), local.statuses()) == (expected, expected, ["done"] * expected)


def test_people_are_shown_the_conversions_and_defaults_that_the_tool_gets(server, drive, effects):
    server.start(Policy(ask=["ship"]))
    script = [Use("ship", {"order": "A-7", "parcel": {"kilos": "2.5"}})]
    saved = drive(server, script, wait=0).start().saved
    shown = server.next_pause().shown.args
    server.decide(Approve())
    drive(server, script, wait=0).go_on(saved)
    assert effects.all() == [("ship", shown)]
    assert shown == {"order": "A-7", "parcel": {"kilos": 2.5, "express": False}}


def test_arguments_that_do_not_fit_reach_nobody_and_the_model_is_told(local, drive, effects):
    calls = [Use("refund", {"order": "A-7", "amount": each}, str(each)) for each in ("lots", True)]
    told = drive(local, calls, wait=0).start().told
    assert ["amount" in each for each in told] == [True, True]
    assert (effects.all(), local.calls()) == ([], [])


def test_an_edit_that_only_the_tools_validator_refuses_does_not_run(server, drive, effects):
    script = [Use("ship", {"order": "A-7", "parcel": {"kilos": 2}})]
    server.start(Policy(ask=["ship"]))
    saved = drive(server, script, wait=0).start().saved
    server.decide(Edit(args={"order": "A-7", "parcel": {"kilos": 900}}))
    [told] = drive(server, script, wait=0).go_on(saved).told
    assert "too heavy" in told
    assert (effects.all(), server.statuses()) == ([], ["error"])


@pytest.mark.parametrize(("how", "status"), [("quickly", "error"), ("slowly", "unknown")])
@also_with_a_tool_node
def test_a_tools_error_is_recorded_as_one_whatever_the_framework_makes_of_it(local, drive, how, status):
    with suppress(ValueError, TimeoutError):
        drive(local, [Use("charge", {"how": how})]).start()
    assert local.statuses() == [status]


def test_a_tool_that_is_named_as_ungated_runs_with_no_record(local, drive, effects):
    drive(local, [Use("wipe", {})], ungated=["wipe"]).start()
    assert (effects.names(), local.calls()) == (["wipe"], [])
