"""The commands that start, stop and carry on runs."""

import re
import shlex
from functools import cache, partial
from typing import Annotated, Any, Literal, TextIO

import typer

from sayso import limits
from sayso.cli.command_line import CommandLine, Exit
from sayso.cli.following import Follower, exit_for, now, reviewer, with_agent_of
from sayso.cli.options import AsJson, By, Groups, Note, RunId, from_json, pairs
from sayso.errors import Invalid
from sayso.records import Run
from sayso.runtime import starting
from sayso.terminal.keyboard import Left, Lines
from sayso.terminal.text import one_line, short
from sayso.tools.calling import call

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="An agent of sayso.toml, or a bundled one.")]
Interrupt = Annotated[bool, typer.Option("--interrupt", help="Pause every call that the agent makes.")]
InterruptOn = Annotated[
    list[str] | None,
    typer.Option(
        "--interrupt-on",
        metavar="NAME",
        help="Pause each call to this tool or worker, even inside a worker. Can be a glob, and can be repeated.",
    ),
]
ReviewPlan = Annotated[bool, typer.Option("--review-plan", help="Pause every plan.")]
ThreadOption = Annotated[
    str | None, typer.Option("--thread", metavar="ID", help="Continue this conversation.")
]
ModelOption = Annotated[
    str | None, typer.Option("--model", metavar="PROVIDER:NAME", help="Use this model instead.")
]
ContextOption = Annotated[
    list[str] | None,
    typer.Option(
        "--context",
        metavar="JSON",
        help="Trusted values for tools and rules to read. Give a JSON object, or repeat NAME=TEXT.",
    ),
]
IfPaused = Annotated[
    Literal["refuse", "abort"],
    typer.Option(
        "--if-paused",
        help="If the conversation still waits for a decision, refuse this input or abort the paused run.",
    ),
]


async def run(
    cli: CommandLine,
    agent: AgentName,
    text: Annotated[str, typer.Argument(metavar="TEXT", help='The input, or "-" to read it from stdin.')],
    interrupt: Interrupt = False,
    interrupt_on: InterruptOn = None,
    review_plan: ReviewPlan = False,
    thread: ThreadOption = None,
    if_paused: IfPaused = "refuse",
    model: ModelOption = None,
    context: ContextOption = None,
    as_json: AsJson = False,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Give an agent one input. A terminal asks you about each pause. A script stops there, with exit status 3."""
    settings, person = _settings(interrupt, interrupt_on, review_plan, model, context), reviewer(by, groups)
    text = _stdin().read(limits.INPUT_SIZE + 1) if text == "-" else text
    given = from_json(text, "input") if as_json else text
    async with cli.runtime_of(agent) as runtime:
        thread = None if thread is None else await runtime.find("thread", thread)
        follower = Follower(cli, runtime, person)
        started = await runtime.start(agent, given, thread=thread, if_paused=if_paused, by=person, **settings)
        follower.introduce(agent, model)
        return exit_for(await follower.follow(started.id))


async def chat(
    cli: CommandLine,
    agent: AgentName,
    interrupt: Interrupt = False,
    interrupt_on: InterruptOn = None,
    review_plan: ReviewPlan = False,
    thread: ThreadOption = None,
    model: ModelOption = None,
    context: ContextOption = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Talk to an agent until you type `exit`. From a pipe, each line is a message or a pause's key."""
    if cli.json:
        raise typer.BadParameter("a chat prompts, so it has no --json. Use `sayso run --thread ID --json`.")
    settings, person = _settings(interrupt, interrupt_on, review_plan, model, context), reviewer(by, groups)
    async with cli.runtime_of(agent) as runtime:
        follower = Follower(cli, runtime, person, transcript=True)
        keyboard = follower.keyboard = follower.keyboard or Lines(
            follower.out, _read_line, echo=not _stdin().isatty()
        )
        info = next(each for each in runtime.agents if each.name == agent)
        # An external agent or a misspelt name is refused now, and not at the first message.
        if info.external:
            raise starting.cannot_run(agent)
        starting.toggle(settings["interrupt"], info)
        follower.out.print(
            one_line(f"{agent}: {info.description}" if info.description else agent), style="bold"
        )
        follower.introduce(agent, model)
        examples = "".join(f"Try: {one_line(each)}\n" for each in info.examples[:3])
        follower.out.print(f"{examples}Type exit to leave.", style="dim")
        last: Run | None = None
        if thread is not None:
            thread = await runtime.find("thread", thread)
            [earlier] = await runtime.runs(thread=thread, limit=1)
            if earlier.ended_at is None and earlier.status != "failed":
                last = await follower.follow(earlier.id, await now(runtime))
        while last is None or exit_for(last) not in (Exit.PAUSED, Exit.LEFT):
            follower.out.print()
            try:
                text = (await keyboard.line("you> ", recall=True)).strip()
            except Left:
                break
            if text.lower() in ("exit", "quit"):
                break
            try:
                if text:
                    started = await runtime.start(agent, text, thread=thread, by=person, **settings)
                    last, thread = await follower.follow(started.id), started.thread
            except Invalid as error:
                if not keyboard.live:
                    raise
                cli.fail(error)
        if thread:
            again = cli.command(f"chat {shlex.quote(agent)} --thread {short(thread)}")
            follower.out.print(one_line(f"To continue this conversation: {again}"), style="dim")
        return Exit.DONE if last is None or last.status == "aborted" else exit_for(last)


async def abort(cli: CommandLine, run: RunId, by: By = None, note: Note = None) -> Exit:
    """Stop a run for good. A tool that is running finishes, and no other starts."""
    async with cli.bare_runtime() as runtime:
        aborted = await runtime.abort(await runtime.find("run", run), by=by, note=note)
    if note and note != aborted.abort_note:
        cli.note("The run had been aborted already, so this note was not recorded.")
    cli.emit(aborted, f"Run {short(aborted.id)} was aborted by {aborted.aborted_by}.")
    return exit_for(aborted)


async def resume(cli: CommandLine, run: RunId, by: By = None, groups: Groups = None) -> Exit:
    """Carry a run on after a crash or a failure, or be asked about its pauses again. No tool is repeated."""
    async with with_agent_of(cli, "run", run) as (runtime, id):
        after = await now(runtime)
        resumed = await runtime.resume(id)
        follower = Follower(cli, runtime, reviewer(by, groups))
        follower.introduce(resumed.agent, resumed.model)
        return exit_for(await follower.follow(id, after))


def _settings(
    interrupt: bool, names: list[str] | None, review_plan: bool, model: str | None, context: list[str] | None
) -> dict[str, Any]:
    if interrupt and names:
        raise typer.BadParameter("give --interrupt or --interrupt-on, not both.")
    listed = [name for each in names or () for name in each.split(",")]
    if context and len(context) == 1 and not re.match(r"[\w.-]+=", context[0]):
        values = from_json(context[0], "context")
    else:
        values = pairs(context) if context else None
    return {"interrupt": listed or interrupt, "review_plan": review_plan, "model": model, "context": values}


@cache
def _stdin() -> TextIO:
    """A second reader of stdin, since Python cannot exit while a thread waits on `sys.stdin` itself."""
    return open(0, encoding="utf-8-sig", errors="surrogateescape", closefd=False)


async def _read_line() -> str:
    # Not in an executor, whose thread would keep the process alive after Ctrl-C, until the pipe closed.
    text: str = await call(partial(_stdin().readline, limits.INPUT_SIZE + 2), is_async=False)
    if not text:
        raise EOFError
    return text.removesuffix("\n")
