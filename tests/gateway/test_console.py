"""The gateway with `sayso serve`: tokens, links and `--open`."""

import asyncio
import os
import re
import signal
from contextlib import AsyncExitStack
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.gateway.conftest import command, eventually, http_client, serving, settings, text
from tests.tools import servers

APPROVE = {"type": "approve"}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@pytest.fixture
def tokens(project):
    return [
        project("token", "create", name, "--role", role, "--json").json["token"]
        for name, role in [("assistant", "caller"), ("ops", "review")]
    ]


async def test_a_callers_token_makes_calls_and_cannot_decide_them(tmp_path, folder, tokens):
    settings(tmp_path, servers.filesystem(folder), hold=0.05)
    caller, reviewer = tokens
    write = "write_file", {"path": str(folder / "a.txt"), "content": "hello"}
    with serving(tmp_path) as url, httpx.Client(base_url=url) as http:
        assert http.post("/mcp", json={}).status_code == 401
        assert http.post("/mcp", json={}, headers=bearer(reviewer)).status_code == 403
        async with http_client(f"{url}/mcp", caller) as client:
            pending = await client.call_tool(*write)
            pause = pending.meta["sayso/pause"]
            assert f" {url}/#/inbox/{pause} " in text(pending)
            route = f"/api/pauses/{pause}"
            assert http.get(route, headers=bearer(reviewer)).json()["started_by"] == "assistant"
            assert http.post(f"{route}/decision", json=APPROVE, headers=bearer(caller)).status_code == 403
            assert (await client.call_tool(*write, meta={"sayso/pause": pause, "approved": True})).is_error
            assert http.post(f"{route}/decision", json=APPROVE, headers=bearer(reviewer)).status_code == 200
            assert list(folder.iterdir()) == []
            assert not (await client.call_tool(*write)).is_error
    assert (folder / "a.txt").read_text() == "hello"


async def test_two_gateways_open_their_pauses_in_one_console(tmp_path, folder):
    file = settings(tmp_path, servers.filesystem(folder), hold=0.05)
    opened, log, browser = tmp_path / "opened", tmp_path / "log", tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o700)
    opened.touch()
    write = "write_file", {"path": str(folder / "a.txt"), "content": "hello"}

    async def both_opened():
        links = opened.read_text().split()
        return len(links) > 1 and links

    def consoles():
        return [int(pid) for pid in re.findall(r"console as process (\d+)", log.read_text())]

    async with AsyncExitStack() as stack:
        stderr = stack.enter_context(log.open("a"))
        stack.callback(lambda: [os.kill(pid, signal.SIGTERM) for pid in consoles()])
        clients = []
        for name in ("editor", "chat"):
            target = command(file, "--open", "--caller", name)
            target["env"]["BROWSER"] = str(browser)
            transport = stdio_client(StdioServerParameters(**target), stderr)
            clients.append(await stack.enter_async_context(Client(transport)))
        answers = await asyncio.gather(*(each.call_tool(*write) for each in clients))
        await clients[0].call_tool(*write)

        links = [urlsplit(each) for each in await eventually(both_opened)]
        assert (len(links), len({each.netloc for each in links}), len(consoles())) == (2, 1, 1)
        signed_in = {
            parse_qs(each.fragment)["pause"][0]: parse_qs(each.fragment)["token"][0] for each in links
        }
        pause = answers[0].meta["sayso/pause"]
        assert links[0].netloc in text(answers[0]) and signed_in[pause] not in text(answers[0])
        route = f"http://{links[0].netloc}/api/pauses/{pause}/decision"
        httpx.post(route, json=APPROVE, headers=bearer(signed_in[pause])).raise_for_status()
        assert not (await clients[0].call_tool(*write)).is_error
    assert (folder / "a.txt").read_text() == "hello"
