"""What it costs to read a pause with its evidence, on a short thread and on a long one."""

import statistics
import tempfile
import time
from pathlib import Path

import sayso
from bench.report import ratio
from bench.workload import Scripted, Work

READS = 200


async def paused_after(steps, db):
    """The id of a pause on the record that was fetched first, `steps` steps earlier."""

    async def fetch(n: int) -> dict:
        """Fetch record n."""
        return {"n": n, "owner": "c-1", "lines": [{"sku": f"S-{n}-{k}", "price": k} for k in range(5)]}

    work = Work(steps)
    model = Scripted(script=lambda _: work.next_step() or 0)
    again = sayso.Rule(when=f"usage.replies > {steps}")
    agent = sayso.Agent(
        "a", model=model, tools=[fetch], policy=sayso.Policy(rules=[again], max_steps=steps + 9)
    )
    async with sayso.Runtime([agent], db=db) as runtime:
        return (await runtime.wait((await runtime.start("a", "go")).id)).pauses[0].id


async def evidence():
    with tempfile.TemporaryDirectory() as folder:
        dbs = {steps: Path(folder, f"{steps}.db") for steps in (20, 2000)}
        ids = [await paused_after(steps, db) for steps, db in dbs.items()]
        samples = [], []
        async with sayso.Runtime(db=dbs[20]) as short, sayso.Runtime(db=dbs[2000]) as long:
            for _ in range(READS):
                for runtime, id, times in zip((short, long), ids, samples, strict=True):
                    start = time.perf_counter()
                    pause = await runtime.pause(id)
                    times.append((time.perf_counter() - start) * 1000)
                    assert pause.evidence[0].record["n"] == 0 and len(pause.ran_before) == 1
    at_20, at_2000 = map(statistics.median, samples)
    ratio(f"a pause with its evidence after 2,000 steps ({at_2000:.1f} ms), to 20", at_2000, at_20, 2)
