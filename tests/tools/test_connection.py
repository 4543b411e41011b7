import asyncio
import json
import os
import signal
import socket
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace

import pytest

from sayso import ConfigError, Context, Invalid, McpServer, SaysoError, UnknownOutcome
from sayso.tools.loading import load_tools
from sayso.tools.results import to_content
from tests.tools import servers
from tests.tools.servers import notes
from tests.waiting import until

STRICTER = {"type": "object", "properties": {"text": {"maxLength": 3}, "then": {}}}


@asynccontextmanager
async def loaded(*specs):
    async with AsyncExitStack() as stack:
        yield await load_tools(specs, stack)


async def use(tool, **args):
    return await tool.run(tool.validate(args), Context())


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


async def test_images_and_structured_results_get_through():
    async with loaded(servers.everything()) as tools:
        assert (await use(tools["echo"], message="é")).value == "Echo: é"
        picture = to_content((await use(tools["get-tiny-image"])).value)
        assert [each["mime_type"] for each in picture if each["type"] == "image"] == ["image/png"]
        weather = (await use(tools["get-structured-content"], location="Chicago")).value
        assert "temperature" in weather["structuredContent"]


async def test_one_process_serves_all_who_share_a_server_and_ends_with_the_last(tmp_path):
    server = servers.shaky(tmp_path)
    async with loaded(server) as first:
        async with loaded(server) as second:
            pid = (await use(second["pid"])).value
        assert (await use(first["pid"])).value == pid
    assert is_gone(int(pid))


async def test_a_servers_errors_are_results(tmp_path):
    async with loaded(servers.shaky(tmp_path)) as tools:
        failed, refused = [await use(tools["note"], text="a", then=then) for then in ("fail", "refuse")]
    assert (failed.error, refused.error, refused.value) == (True, True, "The notebook is full.")


async def test_a_servers_own_request_is_declined_and_the_failure_that_follows_is_a_result(tmp_path):
    with servers.listening() as port, servers.shaky_over_http(tmp_path, port, "legacy") as remote:
        for server in (servers.shaky(tmp_path), remote):
            async with loaded(server) as tools:
                declined = await use(tools["note"], text="a", then="ask")
            assert (declined.error, declined.value) == (True, "List roots not supported")


async def test_a_call_that_gets_no_answer_is_unknown_and_is_not_sent_again(tmp_path):
    async with loaded(servers.shaky(tmp_path, timeout=2)) as tools:
        with pytest.raises(UnknownOutcome, match="within 2 seconds"):
            await use(tools["note"], text="hangs", then="hang")
        with pytest.raises(UnknownOutcome, match=r"(?s)lost during the call.*out of memory"):
            await use(tools["note"], text="dies", then="die")
        assert (await use(tools["note"], text="works")).value == "Noted."
    assert notes(tmp_path) == ["hangs", "dies", "works"]


async def test_a_server_that_died_between_calls_is_started_again_and_its_schema_read_anew(tmp_path):
    async with loaded(servers.shaky(tmp_path)) as tools:
        pid = int((await use(tools["pid"])).value)
        (tmp_path / "schema.json").write_text(json.dumps(STRICTER))
        os.kill(pid, signal.SIGKILL)
        await until(lambda: is_gone(pid))
        await asyncio.sleep(0.2)
        with pytest.raises(Invalid):
            await use(tools["note"], text="too long")
        await use(tools["note"], text="ok")
    assert notes(tmp_path) == ["ok"]


@pytest.mark.parametrize("sdk", [True, False])
async def test_a_change_that_the_server_announces_shows_in_the_mapping(tmp_path, sdk):
    async with loaded(servers.shaky(tmp_path, sdk=sdk)) as tools:
        await use(tools["pid"])
        (tmp_path / "schema.json").write_text(json.dumps(STRICTER))
        await use(tools["note"], text="a", then="announce")
        await until(lambda: tools["note"].schema == STRICTER)


@pytest.mark.parametrize("era", ["current", "legacy"])
async def test_over_http_a_restart_is_survived_and_a_death_during_a_call_is_unknown(tmp_path, era):
    async with AsyncExitStack() as stack:
        port = stack.enter_context(servers.listening())
        with servers.shaky_over_http(tmp_path, port, era) as server:
            tools = await load_tools([server], stack)
            with pytest.raises(UnknownOutcome):
                await use(tools["note"], text="dies", then="die")
        with servers.shaky_over_http(tmp_path, port, era):
            await use(tools["note"], text="works")
    assert notes(tmp_path) == ["dies", "works"]


async def test_over_http_a_refusal_is_an_error_and_a_broken_proxy_is_unknown(tmp_path):
    with servers.listening() as port, servers.shaky_over_http(tmp_path, port) as server:
        with pytest.raises(ConfigError, match=r"HTTP 401\. Check its url and headers"):
            await load_tools([replace(server, headers={})], AsyncExitStack())
        async with loaded(server) as tools:
            (tmp_path / "proxy-down").touch()
            with pytest.raises(UnknownOutcome, match="HTTP 502"):
                await use(tools["note"], text="a")
            (tmp_path / "locked").touch()
            with pytest.raises(SaysoError, match="refused the call with HTTP 401"):
                await use(tools["note"], text="a")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"command": "no-such-program"}, 'No such file or directory: "no-such-program"'),
        ({"command": sys.executable, "cwd": "/no/such/folder"}, "/no/such/folder"),
        (
            {"command": sys.executable, "args": ["-c", "exit('API_KEY is not set')"]},
            "(?s)exited.*API_KEY is not",
        ),
        ({"command": "sh", "args": ["-c", "echo hello; cat >/dev/null"], "start_timeout": 0.5}, "within 0.5"),
    ],
)
async def test_a_server_that_does_not_start_is_a_clear_error(options, message):
    with pytest.raises(ConfigError, match=message):
        await load_tools([McpServer("broken", **options)], AsyncExitStack())


async def test_a_url_where_nothing_listens_is_a_clear_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        server = McpServer("gone", url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp")
        with pytest.raises(ConfigError, match='"gone" cannot be reached'):
            await load_tools([server], AsyncExitStack())


async def test_a_prefix_tells_the_tools_of_two_servers_apart(tmp_path):
    first = servers.filesystem(tmp_path)
    async with loaded(first, replace(first, name="backup", prefix="backup_")) as tools:
        await use(tools["backup_write_file"], path=str(tmp_path / "a"), content="b")
        assert (await use(tools["read_text_file"], path=str(tmp_path / "a"))).value == "b"
        with pytest.raises(ConfigError, match='prefix = "files_"'):
            async with loaded(first, first):
                pass


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either a command or a url"),
        ({"command": "a", "url": "http://a"}, "either a command or a url"),
        ({"url": "example.test/mcp"}, "must start with http"),
        ({"command": "a", "args": "-y b"}, "list of strings"),
        ({"command": "a", "env": {"PORT": 80}}, "names to strings"),
        ({"command": "a", "timeout": "1m"}, "number of seconds"),
    ],
)
def test_bad_settings_are_refused_at_once(options, message):
    with pytest.raises(ConfigError, match=message):
        McpServer("files", **options)
