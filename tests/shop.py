"""A small agent whose tools leave real effects, and the ways in which tests drive it."""

import asyncio
import time
from contextlib import contextmanager

import sayso
from sayso.testing import ScriptedModel
from soak.runners import fork, forks


def tools(effects):
    def send(to: str, urgent: bool = False) -> str:
        """Send a message."""
        effects.add("send", to=to, urgent=urgent)
        return f"sent to {to}"

    def delete(path: str) -> str:
        """Delete a file."""
        effects.add("delete", path=path)
        return f"deleted {path}"

    def pay(amount: int) -> str:
        """Pay an amount."""
        effects.add("pay", amount=amount)
        return f"paid {amount}"

    def slow(label: str, context: sayso.Context) -> str:
        """Has its effect, then holds on until it is released."""
        effects.add("slow", label=label, key=context.call_id)
        deadline = time.monotonic() + 120
        while not _release_file(effects).exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return f"finished {label}"

    return [send, delete, pay, slow]


def _release_file(effects):
    return effects.path.with_name("release")


def release(effects):
    _release_file(effects).touch()


def shop(effects, script, parallel=True, **policy):
    model = ScriptedModel(script)
    return sayso.Agent(
        "shop", model=model, tools=tools(effects), policy=sayso.Policy(**policy), parallel=parallel
    )


def results(agent):
    """The tool messages of the model's latest request."""
    return [message.text for message in agent.model.requests[-1] if message.type == "tool"]


async def begin(runtime, text="go", **options):
    return await runtime.wait((await runtime.start("shop", text, **options)).id)


async def decide(runtime, pause, decision, by="ops"):
    await runtime.decide(pause.id, decision, by=by)
    return await runtime.wait(pause.run)


async def statuses(runtime, run):
    return [call.status for call in await runtime.calls(run.id)]


def _main(function, args):
    asyncio.run(function(*args))


@contextmanager
def process(function, *args):
    """A real process that runs an async function. Forking it from a warm parent saves the imports."""
    child = fork(_main, function, args)
    try:
        yield child
    finally:
        child.kill()
        child.join()


barrier, queue = forks.Barrier, forks.SimpleQueue
