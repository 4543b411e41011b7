"""The time that the gateway adds to an allowed call, beside the same call made directly."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import tomlkit
from mcp import Client, StdioServerParameters

from sayso import Runtime
from tests.tools.servers import everything

CALLS = 500
WARM_UP = 50
TARGET_MS = 10


async def gateway():
    server = everything()
    with tempfile.TemporaryDirectory() as folder:
        settings, ledger = Path(folder, "sayso.toml"), Path(folder, "ledger.db")
        tables = {
            "mcp": {"everything": {"command": server.command, "args": server.args}},
            "gateway": {"servers": ["everything"], "policy": {"default": "ask", "allow": ["echo"]}},
        }
        settings.write_text(tomlkit.dumps(tables))
        command = ["-m", "sayso", "gateway", "--config", str(settings), "--db", str(ledger)]
        times = {"direct": [], "gateway": []}
        async with (
            Client(StdioServerParameters(command=server.command, args=server.args)) as direct,
            Client(StdioServerParameters(command=sys.executable, args=command)) as gateway,
        ):
            for number in range(WARM_UP + CALLS):
                for name, client in (("direct", direct), ("gateway", gateway)):
                    start = time.perf_counter()
                    result = await client.call_tool("echo", {"message": str(number)})
                    times[name].append((time.perf_counter() - start) * 1000)
                    assert result.content[0].text == f"Echo: {number}"
        async with Runtime(db=ledger) as runtime:
            recorded = await runtime.runs(limit=2 * (WARM_UP + CALLS))
            assert [run.status for run in recorded] == ["done"] * (WARM_UP + CALLS)

    medians = {}
    for name, samples in times.items():
        cuts = statistics.quantiles(samples[WARM_UP:], n=20)
        medians[name] = cuts[9]
        print(
            f"  {name:8} {CALLS} calls over stdio: median {cuts[9]:.1f} ms, 95th percentile {cuts[18]:.1f} ms"
        )
    added = medians["gateway"] - medians["direct"]
    verdict = "met" if added < TARGET_MS else "MISSED"
    print(f"time added to an allowed call: {added:.1f} ms (target {TARGET_MS} ms: {verdict})")
    print(f"time of an allowed call, to a direct one: {medians['gateway'] / medians['direct']:.1f}")
