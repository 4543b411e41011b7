import asyncio
import json
from contextlib import suppress
from dataclasses import replace

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from sayso import Abort, Approve, ConfigError, Edit, Policy, Reject, Respond, Retry, Rule
from sayso.gateway import Gateway
from sayso.runtime import ledger_of
from tests.gateway.conftest import abandoned_pause, eventually, next_pause, served, text
from tests.tools import servers
from tests.tools.servers import notes

BRIEF = 0.05
NOTE = {"text": "a"}


def write(folder, content="draft"):
    return "write_file", {"path": str(folder / "a.txt"), "content": content}


async def statuses(runtime):
    return [call.status for run in reversed(await runtime.runs()) for call in await runtime.calls(run.id)]


async def reaches(runtime, *wanted):
    async def look():
        runs = await runtime.runs()
        return await statuses(runtime) == list(wanted) and all(run.ended_at for run in runs)

    await eventually(look)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_allowed_calls_pass_through_unchanged(sqlite_db, mode):
    upstream = servers.everything()
    direct = Client(StdioServerParameters(command=upstream.command, args=upstream.args))
    calls = [
        ("echo", {"message": "é\x00"}),
        ("get-tiny-image", {}),
        ("get-structured-content", {"location": "Chicago"}),
        ("get-annotated-message", {"messageType": "error", "includeImage": True}),
    ]
    async with direct, served(sqlite_db, upstream, policy=Policy()) as gate, gate.client(mode=mode) as client:
        theirs, ours = [{t.name: t for t in (await each.list_tools()).tools} for each in (direct, client)]
        for name, args in calls:
            assert ours[name].model_dump(exclude={"execution"}) == theirs[name].model_dump(
                exclude={"execution"}
            )
            one, other = [await each.call_tool(name, args) for each in (direct, client)]
            assert one.model_dump(exclude={"meta"}) == other.model_dump(exclude={"meta"})
        runs = await gate.runtime.runs()
        assert await statuses(gate.runtime) == ["done"] * 4
        assert {(run.thread, run.started_by) for run in runs} == {(runs[0].thread, "assistant")}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_errors_and_progress_pass_through(sqlite_db, tmp_path, mode):
    reports = []

    async def on_progress(*report):
        reports.append(report)

    async with (
        served(sqlite_db, servers.shaky(tmp_path, sdk=mode == "auto"), policy=Policy()) as gate,
        gate.client(mode=mode) as client,
    ):
        assert (await client.call_tool("note", NOTE | {"then": "fail"})).is_error
        with pytest.raises(MCPError) as raised:
            await client.call_tool("note", NOTE | {"then": "refuse"})
        await client.call_tool("note", NOTE | {"then": "report"}, progress_callback=on_progress)
    assert raised.value.error == types.ErrorData(
        code=-32042, message="The notebook is full.", data={"pages": 0}
    )
    assert reports == [(1, 2, "halfway")]


async def test_the_same_allowed_call_runs_each_time_it_is_made(db, tmp_path):
    async with served(db, servers.shaky(tmp_path), policy=Policy()) as gate, gate.client() as client:
        for _ in range(2):  # with no thread yet, and then in one
            await asyncio.gather(*(client.call_tool("note", NOTE) for _ in range(4)))
        await client.call_tool("note", NOTE)
    assert notes(tmp_path) == ["a"] * 9


async def test_an_allowed_call_takes_one_commit_before_it_runs_and_one_after(db, tmp_path):
    commits = []

    def count(tx):
        commits.append(([(each["type"], each["status"]) for each in tx.events], len(notes(tmp_path))))

    async with served(db, servers.shaky(tmp_path), policy=Policy()) as gate, gate.client() as client:
        await client.call_tool("note", NOTE)  # which starts the caller's thread
        ledger_of(gate.runtime).hooks.append(count)
        await client.call_tool("note", NOTE)
    assert [each for each in commits if each[0]] == [
        ([("run", "queued"), ("run", "running"), ("call", "approved"), ("call", "running")], 1),
        ([("call", "done"), ("run", "done")], 2),
    ]


async def test_the_same_call_made_many_times_at_once_in_a_thread_pauses_once(db, tmp_path):
    upstream, policy = servers.shaky(tmp_path), Policy(ask=["note"])
    async with served(db, upstream, policy=policy, hold=BRIEF) as gate, gate.client() as client:
        await client.call_tool("pid", {})
        await asyncio.gather(*(client.call_tool("note", NOTE) for _ in range(6)))
        assert await statuses(gate.runtime) == ["done", "waiting"]
        assert len(await gate.runtime.runs()) == 2


async def test_a_run_that_is_aborted_during_its_allowed_call_stays_aborted(sqlite_db, tmp_path):
    async with served(sqlite_db, servers.shaky(tmp_path), policy=Policy()) as gate, gate.client() as client:
        await client.call_tool("pid", {})
        calling = asyncio.create_task(client.call_tool("note", NOTE | {"then": "wait"}))
        await eventually(lambda: asyncio.to_thread(notes, tmp_path))
        await gate.runtime.abort((await gate.runtime.runs())[0].id)
        (tmp_path / "go").touch()
        assert text(await calling) == "Noted."
        assert [run.status for run in await gate.runtime.runs()] == ["aborted", "done"]


async def test_denied_tools_are_not_listed_and_bad_calls_do_not_run(sqlite_db, folder):
    small = Rule("write_file", when="size(args.content) < 3", then="allow")
    policy = Policy(
        default="deny", allow=["read_text_file", "move_file"], deny=["files:move_file"], rules=[small]
    )
    async with served(sqlite_db, servers.filesystem(folder), policy=policy) as gate, gate.client() as client:
        assert {each.name for each in (await client.list_tools()).tools} == {"read_text_file", "write_file"}
        for call, told in [
            (("create_directory", {"path": str(folder / "new")}), "denied"),
            (write(folder), "denied"),
            (("write_file", write(folder, "a")[1] | {"approved": True}), '"approved": is not a known name'),
            (write(folder, "x" * 2_000_001), "over the limit"),
        ]:
            result = await client.call_tool(*call)
            assert result.is_error
            assert told in text(result)
        with pytest.raises(MCPError, match='Did you mean "write_file"'):
            await client.call_tool("write_flie", {})
    assert list(folder.iterdir()) == []


async def test_a_held_call_gets_the_answer_of_each_decision(db, folder):
    async with served(db, servers.filesystem(folder)) as gate, gate.client() as client:

        async def decided(decision):
            held = asyncio.create_task(client.call_tool(*write(folder)))
            await gate.runtime.decide((await next_pause(gate.runtime)).id, decision, by="ops")
            result = await held
            return result.is_error, text(result)

        error, told = await decided(Reject(message="Not that file."))
        assert error and "Not that file." in told
        error, told = await decided(Abort())
        assert error and "did not run" in told
        assert await decided(Respond(result="Saved by hand.")) == (False, "Saved by hand.")
        assert list(folder.iterdir()) == []
        error, told = await decided(Edit(args=write(folder, "final")[1]))
        assert not error and "A reviewer changed this call" in told
        assert (folder / "a.txt").read_text() == "final"


async def test_a_retry_joins_the_same_pause_and_runs_it_once_with_the_edit(db, tmp_path):
    upstream = servers.shaky(tmp_path)
    async with (
        served(db, upstream, hold=BRIEF) as gate,
        served(db, upstream, hold=BRIEF) as other,
        gate.client() as client,
        other.client() as again,
    ):
        answers = await asyncio.gather(*(each.call_tool("note", NOTE) for each in [client, again] * 2))
        [pause] = await gate.runtime.pauses()
        for answer in answers:
            assert answer.is_error
            assert "pending" in text(answer) and f"console/{pause.id}" in text(answer)
        await gate.runtime.decide(pause.id, Edit(args={"text": "edited"}), by="ops")
        async with gate.client("stranger") as stranger:
            assert "pending" in text(await stranger.call_tool("note", NOTE))
        assert "pending" in text(await client.call_tool("note", {"text": "edited"}))
        assert notes(tmp_path) == []

        answers = await asyncio.gather(*(each.call_tool("note", NOTE) for each in [client, again] * 2))
        assert any("Noted." in text(each) for each in answers)
        assert notes(tmp_path) == ["edited"]


async def test_an_approval_is_spent_once_it_is_collected(sqlite_db, tmp_path):
    async with served(sqlite_db, servers.shaky(tmp_path), hold=BRIEF) as gate, gate.client() as client:
        await client.call_tool("note", NOTE)
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        assert text(await client.call_tool("note", NOTE)) == "Noted."
        assert "pending" in text(await client.call_tool("note", NOTE))
    assert notes(tmp_path) == ["a"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_after_a_client_has_hung_up_nothing_runs_until_it_calls_again(sqlite_db, tmp_path, mode):
    async with served(sqlite_db, servers.shaky(tmp_path)) as gate, gate.client(mode=mode) as client:
        await client.list_tools()
        await hang_up(gate, mode, next_pause(gate.runtime))
        await gate.runtime.decide((await abandoned_pause(gate.runtime)).id, Approve())
        await asyncio.sleep(0.3)
        assert (notes(tmp_path), await statuses(gate.runtime)) == ([], ["approved"])
        assert text(await client.call_tool("note", NOTE)) == "Noted."
    assert notes(tmp_path) == ["a"]


async def test_a_call_is_not_sent_if_its_client_hangs_up_while_the_server_restarts(sqlite_db, tmp_path):
    shaky, stalled = servers.shaky(tmp_path), tmp_path / "stalled"
    script = 'while [ -e stalled ]; do sleep 0.02; done; exec "$@"'
    upstream = replace(shaky, command="sh", args=["-c", script, "sh", shaky.command, *shaky.args])

    async def claimed():
        return await statuses(gate.runtime) == ["unknown", "running"]

    async with served(sqlite_db, upstream, policy=Policy(), hold=BRIEF) as gate, gate.client() as client:
        stalled.touch()
        await client.call_tool("note", {"text": "last", "then": "die"})
        await hang_up(gate, "legacy", eventually(claimed))
        await asyncio.sleep(0.3)
        stalled.unlink()
    assert notes(tmp_path) == ["last"]


async def hang_up(gate, mode, moment):
    """Call through a relay and cut it, so that the client has no chance to cancel or to say goodbye."""
    ends = []

    async def relay(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(gate.url.split(":")[2][:-4]))
        ends.extend([writer, far_writer])

        async def copy(source, sink):
            while data := await source.read(65536):
                sink.write(data)

        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer), return_exceptions=True)

    async def call(url):
        with suppress(Exception):
            async with type(gate)(gate.runtime, url).client(mode=mode) as client:
                await client.call_tool("note", NOTE)

    listener = await asyncio.start_server(relay, "127.0.0.1", 0)
    calling = asyncio.create_task(call(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/mcp"))
    await moment
    listener.close()
    for each in ends:
        each.close()
    await calling


async def test_a_result_that_its_caller_missed_is_kept_for_the_retry(sqlite_db, tmp_path):
    slow = NOTE | {"then": "wait"}
    async with served(sqlite_db, servers.shaky(tmp_path)) as gate, gate.client() as client:
        held = asyncio.create_task(client.call_tool("note", slow))
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        await eventually(lambda: asyncio.to_thread(notes, tmp_path))
        held.cancel()
        await asyncio.sleep(0.5)
        (tmp_path / "go").touch()
        await reaches(gate.runtime, "done")
        assert text(await client.call_tool("note", slow)) == "Noted."
    assert notes(tmp_path) == ["a"]


@pytest.mark.parametrize("gateway_is_up", [True, False])
async def test_an_approval_that_nobody_collects_expires(sqlite_db, tmp_path, gateway_is_up):
    settings = {"hold": BRIEF, "collect_within": 0.3}
    upstream = servers.shaky(tmp_path)
    async with upstream.connect():
        async with served(sqlite_db, upstream, **settings) as gate, gate.client() as client:
            await client.call_tool("note", NOTE)
            await asyncio.sleep(0.4)
            await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
            if gateway_is_up:
                await reaches(gate.runtime, "expired")
        await asyncio.sleep(0.4)
        async with served(sqlite_db, upstream, **settings) as gate, gate.client() as client:
            assert "pending" in text(await client.call_tool("note", NOTE))
            assert await statuses(gate.runtime) == ["expired", "waiting"]
    assert notes(tmp_path) == []


async def test_always_allow_lasts_for_the_callers_thread_which_ends_when_idle(sqlite_db, tmp_path):
    upstream = servers.shaky(tmp_path)
    async with served(sqlite_db, upstream, hold=BRIEF) as gate, gate.client() as client:
        await client.call_tool("note", NOTE)
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve(remember=True))
        assert text(await client.call_tool("note", {"text": "b"})) == "Noted."
        async with gate.client("stranger") as stranger:
            assert "pending" in text(await stranger.call_tool("note", {"text": "c"}))
        async with served(sqlite_db, upstream, hold=BRIEF, idle=0.001) as later, later.client() as client:
            assert "pending" in text(await client.call_tool("note", {"text": "d"}))
    assert notes(tmp_path) == ["b"]


async def test_a_server_that_dies_during_a_call_leaves_it_to_a_person(db, tmp_path):
    fatal = NOTE | {"then": "die"}
    async with (
        served(db, servers.shaky(tmp_path), policy=Policy(), hold=BRIEF) as gate,
        gate.client() as client,
    ):
        for _ in range(2):
            assert "outcome of this call is unknown" in text(await client.call_tool("note", fatal))
        [pause] = await gate.runtime.pauses()
        assert notes(tmp_path) == ["a"]
        await gate.runtime.decide(pause.id, Retry())
        await client.call_tool("note", fatal)
    assert notes(tmp_path) == ["a", "a"]


async def test_an_approved_call_is_checked_again_before_it_runs(sqlite_db, tmp_path):
    policy = Policy(default="ask", rules=[Rule("note", when="args.text == 'secret'", then="deny")])
    async with (
        served(sqlite_db, servers.shaky(tmp_path), policy=policy, hold=BRIEF) as gate,
        gate.client() as client,
    ):
        await client.call_tool("note", NOTE)
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Edit(args={"text": "secret"}))
        assert "denied" in text(await client.call_tool("note", NOTE))

        await client.call_tool("note", NOTE)
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "required": ["page"]}))
        assert "no longer valid" in text(await client.call_tool("note", NOTE))
    assert notes(tmp_path) == []


async def test_a_forgotten_thread_leaves_nothing_to_join(sqlite_db, tmp_path):
    async with served(sqlite_db, servers.shaky(tmp_path), hold=BRIEF) as gate, gate.client() as client:
        await client.call_tool("note", NOTE)
        first = await next_pause(gate.runtime)
        await gate.runtime.decide(first.id, Approve())
        await gate.runtime.forget(first.thread)
        await client.call_tool("note", NOTE)
        assert (await next_pause(gate.runtime)).thread != first.thread
    assert notes(tmp_path) == []


async def test_clients_hear_that_a_servers_tools_have_changed(sqlite_db, tmp_path):
    heard = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            heard.set()

    async with (
        served(sqlite_db, servers.shaky(tmp_path), policy=Policy()) as gate,
        gate.client(mode="legacy", message_handler=on_message) as older,
        gate.client() as newer,
        newer.listen(tools_list_changed=True) as changes,
        asyncio.timeout(60),
    ):
        await older.list_tools()
        (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "title": "New"}))
        await newer.call_tool("note", NOTE | {"then": "announce"})
        await heard.wait()
        await anext(changes)
        assert (await older.list_tools()).tools[0].input_schema["title"] == "New"


async def test_a_policy_that_names_no_tool_is_an_error(folder):
    gateway = Gateway([servers.filesystem(folder)], policy=Policy(ask=["write_flie"]))
    with pytest.raises(ConfigError, match=r'gateway\.policy\.ask: .*Did you mean "write_file"'):
        await gateway.tools()
