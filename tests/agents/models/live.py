"""A check against a live llama.cpp server. Its name keeps it out of the suite: pass this file to pytest.

It needs `llama-server` on the PATH, and in SAYSO_GGUF a model that can call tools, such as smollm.py makes.
"""

import asyncio
import os
import socket
import subprocess
from contextlib import suppress
from urllib.request import urlopen

import pytest

import sayso
from tests.agents.graphs.runs import decided, started


@pytest.fixture
async def llama():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", os.environ["SAYSO_GGUF"], "--port", str(port), "--jinja", "-c", "2048"]
    with subprocess.Popen([*command, "--threads", "1"]) as server:
        try:
            while server.poll() is None:
                with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                await asyncio.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


async def test_a_live_model_proposes_a_call_that_pauses_and_runs_once_approved(llama, sqlite_db, effects):
    def mult(a: int, b: int) -> int:
        """Multiply two numbers."""
        effects.add("mult", a=a, b=b)
        return a * b

    model = {"name": "openai:local", "base_url": llama, "temperature": 0, "max_tokens": 48}
    # A model this small calls a tool only when it is made to. The arguments are its own.
    must = {"tool_choice": "required", "parallel_tool_calls": False}
    forced = {**model, "extra_body": must}
    policy = sayso.Policy(ask=["mult"])

    run = await started(
        sayso.Agent("live", model=forced, tools=[mult], policy=policy), sqlite_db, "Multiply 10 by 5"
    )
    assert run.status == "paused", run.error or run.output
    assert (run.pauses[0].call.args, effects.all()) == ({"a": 10, "b": 5}, [])

    run = await decided(
        sayso.Agent("live", model=model, tools=[mult], policy=policy), sqlite_db, run, sayso.Approve()
    )
    print(run.status, repr(run.output), run.usage)
    assert run.status == "done", run.error
    assert effects.all() == [("mult", {"a": 10, "b": 5})]
    assert (run.usage.replies, run.usage.uncounted) == (2, 0)
