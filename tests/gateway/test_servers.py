"""Servers that do not start, or that list what they have in odd ways."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from mcp import MCPError, types

from sayso import ConfigError, McpServer, Policy, Rule
from sayso.gateway import Gateway
from tests.gateway.conftest import eventually, served, text
from tests.tools import servers
from tests.waiting import until


def tool(name, **more):
    return {"name": name, "inputSchema": {"type": "object"}} | more


def listing(folder, answers=None):
    if answers:
        (folder / "answers.json").write_text(json.dumps(answers))
    script = str(Path(__file__).with_name("listing_server.py"))
    return McpServer("tracker", command=sys.executable, args=["-S", script], cwd=folder)


async def names(client):
    return [each.name for each in (await client.list_tools()).tools]


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr("sayso.gateway.catalog.RETRY_SECONDS", (0.1, 0.1))


async def test_a_dead_server_costs_only_itself_and_joins_once_it_starts(sqlite_db, tmp_path, caplog):
    heard = asyncio.Event()

    async def on_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            heard.set()

    policy = Policy(ask=["close"], rules=[Rule("tracker:close", when="args.id > 1", then="deny")])
    async with (
        served(sqlite_db, listing(tmp_path), servers.shaky(tmp_path), policy=policy, hold=0.05) as gate,
        gate.client(mode="legacy", message_handler=on_message) as client,
    ):
        assert await names(client) == ["note", "pid"]
        assert text(await client.call_tool("note", {"text": "a"})) == "Noted."
        assert caplog.text.count("The token has expired.") == 1

        listing(tmp_path, {"tools/list": {"tools": [tool("close")]}})
        await heard.wait()
        assert await names(client) == ["close", "note", "pid"]
        assert "pending" in text(await client.call_tool("close", {"id": 1}))


async def test_a_server_that_hangs_at_its_start_does_not_hold_up_the_others(sqlite_db, tmp_path, monkeypatch):
    monkeypatch.setattr("sayso.gateway.catalog.STRAGGLER_SECONDS", 0.05)
    mute = McpServer("mute", command="sh", args=["-c", "cat >/dev/null"], start_timeout=600)
    async with served(sqlite_db, mute, servers.shaky(tmp_path)) as gate, gate.client() as client:
        assert await names(client) == ["note", "pid"]


async def test_a_misspelt_name_stops_the_gateway_as_soon_as_it_is_known_to_be_one(
    sqlite_db, tmp_path, caplog
):
    upstreams = listing(tmp_path), servers.shaky(tmp_path)
    with pytest.raises(ConfigError, match="The token has expired"):
        await Gateway(upstreams).tools()
    async with (
        served(sqlite_db, *upstreams, policy=Policy(ask=["shaky:ntoe"])) as gate,
        gate.client() as client,
    ):
        with pytest.raises(MCPError, match='no tool matches "shaky:ntoe"'):
            await client.list_tools()
    async with served(sqlite_db, *upstreams, policy=Policy(ask=["ntoe"])) as gate, gate.client() as client:
        assert (
            'no tool matches "ntoe". Did you mean "note"?' in caplog.text.partition("have no effect yet")[2]
        )
        listing(tmp_path, {"tools/list": {"tools": []}})
        await until(lambda: caplog.text.count('no tool matches "ntoe"') == 2)
        assert "ntoe" in text(await client.call_tool("note", {"text": "a"}))
    assert servers.notes(tmp_path) == []


async def test_a_server_that_dies_later_fails_only_its_own_requests(sqlite_db, tmp_path):
    tracker = listing(tmp_path, {"tools/list": {"tools": [tool("close")]}})
    async with (
        served(sqlite_db, tracker, servers.shaky(tmp_path), policy=Policy()) as gate,
        gate.client() as client,
    ):
        (tmp_path / "answers.json").unlink()
        assert (await client.list_prompts()).prompts == []

        async def refused():
            return text(await client.call_tool("close", {})).startswith('MCP server "tracker" did not start')

        await eventually(refused)
        assert text(await client.call_tool("note", {"text": "a"})) == "Noted."


async def test_a_bad_entry_in_a_list_costs_only_itself(sqlite_db, tmp_path, caplog):
    bad = [
        tool("untyped", inputSchema={}),
        tool("odd", inputSchema={"type": "object", "required": "id"}),
        {"name": "bare"},
        "nonsense",
    ]
    kept = [
        tool("list", outputSchema={"type": "array"}),
        tool("get", outputSchema={"type": "object", "minimum": "a"}),
    ]
    answers = {"tools/list": {"tools": [*bad, *kept]}, "prompts/list": {"prompts": [{}, {"name": "plan"}]}}
    async with (
        served(sqlite_db, listing(tmp_path, answers), policy=Policy(deny=["untyped"])) as gate,
        gate.client(mode="legacy") as client,
    ):
        listed = (await client.list_tools()).tools
        assert [(each.name, each.output_schema) for each in listed] == [("list", None), ("get", None)]
        assert text(await client.call_tool("get", {})) == "{}"
        assert [each.name for each in (await client.list_prompts()).prompts] == ["plan"]
        assert client.server_capabilities.resources is None
    assert caplog.text.count('lists "untyped" wrongly') == 1


@pytest.mark.parametrize(
    ("after_empty_cursor", "expected"),
    [
        ({"tools": [tool("b")]}, ["a", "b"]),
        ({"tools": [tool("b")], "nextCursor": ""}, ["a", "b"]),
        ({"tools": [tool("a")], "nextCursor": ""}, ["a"]),
        (None, ["a"]),
    ],
)
async def test_an_empty_cursor_is_followed_but_never_in_a_circle(tmp_path, after_empty_cursor, expected):
    answers = {"tools/list": {"tools": [tool("a")], "nextCursor": ""}}
    server = listing(tmp_path, answers | ({"tools/list[]": after_empty_cursor} if after_empty_cursor else {}))
    assert [each.name for each in await Gateway([server]).tools()] == expected


async def test_the_policy_judges_the_number_that_was_sent_as_text(sqlite_db, tmp_path):
    schema = {"type": "object", "properties": {"amount": {"type": "number"}}}
    server = listing(tmp_path, {"tools/list": {"tools": [tool("refund", inputSchema=schema)]}})
    policy = Policy(rules=[Rule("refund", when="args.amount > 100", then="deny")])
    async with served(sqlite_db, server, policy=policy) as gate, gate.client() as client:
        assert text(await client.call_tool("refund", {"amount": "5"})) == '{"amount": 5}'
        assert "denied" in text(await client.call_tool("refund", {"amount": "500"}))


async def test_the_policys_time_limit_holds_behind_a_gateway(sqlite_db, tmp_path):
    policy = Policy(timeouts={"note": 0.1})
    async with (
        served(sqlite_db, servers.shaky(tmp_path), policy=policy, hold=0.05) as gate,
        gate.client() as client,
    ):
        assert "time limit" in text(await client.call_tool("note", {"text": "a", "then": "hang"}))


async def test_a_result_that_comes_after_the_time_limit_is_added_to_its_call(sqlite_db, tmp_path):
    policy = Policy(timeouts={"note": 0.3})
    async with (
        served(sqlite_db, servers.shaky(tmp_path), policy=policy, hold=0.05) as gate,
        gate.client() as client,
    ):
        assert "time limit" in text(await client.call_tool("note", {"text": "a", "then": "wait"}))
        (tmp_path / "go").touch()

        async def late():
            [call] = await gate.runtime.calls((await gate.runtime.runs())[0].id)
            return call.late

        assert await eventually(late) == {"status": "done", "result": "Noted."}
    assert servers.notes(tmp_path) == ["a"]
