"""MCP tools in an agent, against published servers."""

import json
import subprocess

import pytest

from sayso import Agent, Approve, Edit, Invalid, Policy, Reject, Runtime
from sayso.testing import ScriptedModel, call
from tests.tools import servers
from tests.tools.servers import notes


def agent(server, *script, name="helper", **policy):
    return Agent(name, model=ScriptedModel([*script, "Done."]), tools=[server], policy=Policy(**policy))


async def until_it_stops(runtime, name="helper", **options):
    return await runtime.wait((await runtime.start(name, "Go.", **options)).id)


async def decided(runtime, run, decision):
    await runtime.decide(run.pauses[0].id, decision, by="ops")
    return await runtime.wait(run.id)


@pytest.mark.parametrize("named", ["write_file", "write_*", "files:write_file"])
async def test_a_rejected_write_leaves_no_file_and_an_edited_one_lands_as_edited(sqlite_db, tmp_path, named):
    note = tmp_path / "a.txt"
    writer = agent(
        servers.filesystem(tmp_path), call("write_file", path=str(note), content="draft"), ask=[named]
    )
    async with Runtime([writer], db=sqlite_db) as runtime:
        await decided(runtime, await until_it_stops(runtime), Reject())
        assert not note.exists()

        run = await until_it_stops(runtime)
        assert run.pauses[0].annotations["destructiveHint"] is True
        with pytest.raises(Invalid) as refusal:
            await decided(runtime, run, Edit(args={"path": 1, "contnet": "final"}))
        assert refusal.value.fields.keys() == {"path", "content", "contnet"}
        assert (
            await decided(runtime, run, Edit(args={"path": str(note), "content": "final"}))
        ).status == "done"
    assert note.read_text() == "final"


async def test_a_commit_gets_the_reviewers_message(sqlite_db, tmp_path):
    repository = tmp_path / "repository"

    def git(*args):
        return subprocess.run(
            ["git", "-C", repository, *args], check=True, capture_output=True, text=True
        ).stdout

    repository.mkdir()
    git("init")
    git("config", "user.name", "ops")
    git("config", "user.email", "ops@example.test")
    (repository / "a.txt").write_text("hello")
    at = {"repo_path": str(repository)}
    script = call("git_add", **at, files=["a.txt"]), call("git_commit", **at, message="wip")
    async with Runtime(
        [agent(servers.git(repository), *script, ask=["git:git_commit"])], db=sqlite_db
    ) as runtime:
        run = await until_it_stops(runtime)
        assert git("log", "--all", "--format=%s") == ""
        await decided(runtime, run, Edit(args=at | {"message": "Add a greeting"}))
    assert git("log", "--all", "--format=%s") == "Add a greeting\n"


async def test_the_model_sees_images_and_is_told_of_its_bad_arguments(sqlite_db):
    viewer = agent(servers.everything(), call("get-sum", a="one", b=2), call("get-tiny-image"))
    async with Runtime([viewer], db=sqlite_db) as runtime:
        bad, _ = await runtime.calls((await until_it_stops(runtime)).id)
    assert (bad.status, bad.started_at) == ("error", None)
    *_, refused, _, picture = viewer.model.requests[-1]
    assert "not of type 'number'" in refused.text
    assert "image" in [block["type"] for block in picture.content_blocks]


async def test_annotations_grant_nothing_and_a_lost_call_goes_to_a_person(sqlite_db, tmp_path):
    noter = agent(servers.shaky(tmp_path), call("note", text="a", then="die"), default="ask")
    async with Runtime([noter], db=sqlite_db) as runtime:
        run = await until_it_stops(runtime)
        assert run.pauses[0].annotations == {"readOnlyHint": True, "idempotentHint": True}
        run = await decided(runtime, run, Approve())
        assert [reason.kind for reason in run.pauses[0].reasons] == ["unknown_outcome"]
    assert notes(tmp_path) == ["a"]


async def test_a_schema_that_changes_unannounced_under_a_pause_is_seen(sqlite_db, tmp_path):
    async with Runtime([agent(servers.shaky(tmp_path), call("note", text="a"))], db=sqlite_db) as runtime:
        run = await until_it_stops(runtime, interrupt=True)
        (tmp_path / "schema.json").write_text(json.dumps({"type": "object", "required": ["page"]}))
        await decided(runtime, run, Approve())
        [stopped] = await runtime.calls(run.id)
    assert "no longer valid" in stopped.message
    assert notes(tmp_path) == []


async def test_the_agents_of_a_runtime_share_one_server(sqlite_db, tmp_path):
    server = servers.shaky(tmp_path)
    async with Runtime([agent(server, call("pid"), name=name) for name in "ab"], db=sqlite_db) as runtime:
        [first], [second] = [await runtime.calls((await until_it_stops(runtime, name)).id) for name in "ab"]
    assert first.result == second.result
    assert first.status == "done"
