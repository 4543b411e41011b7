"""What the chain adds to an approved step, and how verifying grows. Both are in processor time."""

import statistics
import tempfile
import time
import tracemalloc
from pathlib import Path
from unittest.mock import patch

import sayso
from bench.report import ratio
from bench.workload import Scripted, Work
from sayso.ledger import Ledger, verification

THREAD_STEPS = 100


def unchained(tx):
    tx.written.clear()


async def approve_steps(db, threads, approve):
    """Run threads of approved steps. `approve` is handed a coroutine that makes one step, and returns its run."""

    async def step(run):
        await runtime.decide(run.pauses[0].id, sayso.Approve(), by="bench")
        return await runtime.wait(run.id)

    for _ in range(threads):
        work = Work(THREAD_STEPS)
        model = Scripted(script=lambda _, work=work: work.next_step())
        policy = sayso.Policy(ask=["fetch"], max_steps=THREAD_STEPS + 1)
        agent = sayso.Agent("bench", model=model, tools=[work.tool()], policy=policy)
        async with sayso.Runtime([agent], db=db) as runtime:
            run = await runtime.wait((await runtime.start("bench", "go")).id)
            while run.status == "paused":
                run = await approve(step(run))
        work.check()


async def cost_of_a_step(db):
    """Steps with the chain and without it take turns, so that both meet the same machine and the same ledger."""
    seconds = {True: [], False: []}

    async def timed(step):
        # In threes, because every tenth step also takes a checkpoint.
        is_chained = (len(seconds[True]) + len(seconds[False])) // 3 % 2 == 0
        with patch("sayso.ledger.chain.store", sayso.ledger.chain.store if is_chained else unchained):
            began = time.process_time()
            run = await step
            seconds[is_chained].append(time.process_time() - began)
        return run

    await approve_steps(db, 12, timed)
    chained, bare = statistics.median(seconds[True]), statistics.median(seconds[False])
    print(f"  {chained * 1000:.2f} ms a step with the chain, {bare * 1000:.2f} ms without")
    ratio("processor time per approved step, to the same without the chain", chained, bare, 1.05)


def measure_verifying(tx):
    """Seconds for each entry, and the most bytes that Python held."""
    verification.verify(tx)  # prepares its statements
    began = time.process_time()
    result = verification.verify(tx)
    seconds = time.process_time() - began
    assert not result.found, result.findings
    tracemalloc.start()
    verification.verify(tx)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(f"  {result.entries:,} entries verified in {seconds:.2f} s and {peak / 1e6:.2f} MB")
    return seconds / result.entries, peak


async def chain():
    with tempfile.TemporaryDirectory() as folder:
        await cost_of_a_step(Path(folder, "steps.db"))
        measured = []
        for more in (2, 18):
            await approve_steps(db := Path(folder, "verified.db"), more, lambda step: step)
            async with Ledger.open(db) as ledger:
                measured.append(await ledger.read(measure_verifying))
    small, large = measured
    ratio("time to verify an entry among 2,000 steps, to 200", large[0], small[0], 1.5)
    ratio("memory for verifying, likewise", large[1], small[1], 1.5)
