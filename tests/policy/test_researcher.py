"""The bundled researcher shows each of the three breakpoints."""

import sys

import pexpect
import pytest

import sayso
from sayso.examples import researcher


@pytest.fixture
async def runtime(sqlite_db):
    async with sayso.Runtime([researcher.agent()], db=sqlite_db) as runtime:
        yield runtime


async def ask(runtime, text, **options):
    return await runtime.wait((await runtime.start("researcher", text, **options)).id)


async def test_one_lookup_does_not_pause(runtime):
    assert "Phobos" in (await ask(runtime, "Tell me about mars")).output


async def test_a_long_job_reaches_the_budget_on_a_labelled_estimate(runtime):
    [pause] = (await ask(runtime, "Look up every planet")).pauses
    assert "(an estimate) of its budget of 2,000" in pause.reasons[0].message
    await runtime.decide(pause.id, sayso.Approve(top_up=sayso.TopUp(tokens=10_000)))
    assert len((await runtime.wait(pause.run)).output.splitlines()) == 8


async def test_an_unknown_topic_makes_it_loop(runtime):
    [pause] = (await ask(runtime, "Look up Atlantis")).pauses
    assert [reason.kind for reason in pause.reasons] == ["progress"]
    await runtime.decide(pause.id, sayso.Reject())
    assert (await runtime.wait(pause.run)).status == "done"


async def test_it_deletes_nothing_outside_the_sample_folder(runtime):
    outside = researcher.sample_folder().parent / "keep.txt"
    outside.touch()
    run = await ask(runtime, f"Delete ../keep.txt and {outside}", review=lambda pause: sayso.Approve())
    assert [call.status for call in await runtime.calls(run.id)] == ["error", "error"]
    assert outside.exists()


def test_in_chat_a_keeps_the_file_and_c_deletes_it(tmp_path):
    report = researcher.sample_folder() / "old_report.txt"
    chat = pexpect.spawn(sys.executable, ["-m", "sayso", "chat", "researcher"], cwd=tmp_path, timeout=120)
    try:
        for key, outcome, kept in (("a", "(?i)aborted", True), ("c", "Deleted", False)):
            chat.expect("you>")
            chat.sendline("Delete the file old_report.txt")
            chat.expect("always allow")
            chat.send(key)
            chat.expect(outcome)
            assert report.exists() == kept
    finally:
        chat.close(force=True)
