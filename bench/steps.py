"""Time and disk per step: beside the peers at 200 steps, and against itself at 2,000."""

import gc
import statistics
import tempfile
from pathlib import Path

from bench.contenders import CONTENDERS
from bench.report import ratio
from bench.workload import Work

ROUNDS = 3


async def once(name, steps, pause):
    """Milliseconds a step, and megabytes left on disk."""
    work = Work(steps)
    gc.collect()
    with tempfile.TemporaryDirectory() as folder:
        await CONTENDERS[name](work, Path(folder), pause)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    work.check()
    return work.seconds * 1000 / steps, size / 1e6


async def interleaved(cases):
    """Each case's median, over rounds in which all take turns, after a short warm-up."""
    for name, _, pause in cases:
        await once(name, 5, pause)
    rounds = [[await once(*case) for case in cases] for _ in range(ROUNDS)]
    medians = {}
    for case, samples in zip(cases, zip(*rounds, strict=True), strict=True):
        times, sizes = zip(*samples, strict=True)
        medians[case] = ms, mb = statistics.median(times), statistics.median(sizes)
        name, steps, pause = case
        spread = f"({min(times):.1f} to {max(times):.1f})"
        print(
            f"  {name:14} {steps:5} steps, {'approved' if pause else 'no pause'}: {ms:6.1f} ms {spread}, {mb:.2f} MB"
        )
    return medians


async def peers():
    paused = [(name, 200, True) for name in CONTENDERS]
    found = await interleaved([*paused, ("sayso", 200, False), ("LangChain", 200, False)])
    ours, fastest = found[paused[0]], min(paused[1:], key=found.get)
    ratio(f"time per approved step, to the fastest peer ({fastest[0]})", ours[0], found[fastest][0], 0.25)
    ratio(
        "time per step with no pause, to LangChain",
        found["sayso", 200, False][0],
        found["LangChain", 200, False][0],
        0.5,
    )
    ratio("disk, to LangChain", ours[1], found["LangChain", 200, True][1], 1 / 20)


async def growth():
    short, long = (await interleaved([("sayso", 200, True), ("sayso", 2000, True)])).values()
    ratio("time per step at 2,000 steps, to 200", long[0], short[0], 1.5)
    ratio("disk at 2,000 steps, to 200", long[1], short[1], 11)
