"""The commands that decide a pause, and then carry its run on to the next stop."""

from contextlib import suppress
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine, Exit
from sayso.cli.following import Follower, exit_for, now, reviewer, with_agent_of
from sayso.cli.options import AsJson, By, Groups, Note, PauseId, from_json, pairs
from sayso.records import (
    Approve,
    Decision,
    DecisionResult,
    Edit,
    Page,
    Pause,
    Reject,
    Respond,
    Retry,
    Reviewer,
    TopUp,
)
from sayso.runtime import Runtime, bulk
from sayso.terminal import values, wording
from sayso.terminal.editing import show_changes
from sayso.terminal.keyboard import Keyboard, Left
from sayso.terminal.text import short, spell
from sayso.tools.arguments import unseen_in
from sayso.tools.decimals import keep_digits

PauseIds = Annotated[
    list[str],
    typer.Argument(
        metavar="PAUSE...", help="A pause's id, or its first characters. Give several to decide each of them."
    ),
]


async def approve(
    cli: CommandLine,
    pauses: PauseIds,
    remember: Annotated[
        bool,
        typer.Option("--remember", help="Allow this tool for the rest of the thread (the conversation)."),
    ] = False,
    commands: Annotated[
        list[str] | None,
        typer.Option(
            "--allow-command",
            metavar="PATTERN",
            help="Allow commands like this for the rest of the thread, as in 'npm test *'.",
        ),
    ] = None,
    tokens: Annotated[
        int | None,
        typer.Option("--top-up-tokens", metavar="N", help="Add this many tokens to the thread's budget."),
    ] = None,
    usd: Annotated[
        float | None,
        typer.Option("--top-up-usd", metavar="USD", help="Add this many dollars to the thread's budget."),
    ] = None,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Run a paused call as it was shown."""
    top_up = None if tokens is None and usd is None else TopUp(tokens=tokens or 0, usd=usd or 0)
    decision = Approve(remember=remember, commands=commands or [], top_up=top_up, note=note)
    return await _decide_all(cli, pauses, decision, reviewer(by, groups))


async def edit(
    cli: CommandLine,
    pause: PauseId,
    changes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE", help="The arguments to change. Write a list or an object as JSON."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="WORKER", help="Hand over to this worker instead.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would run, and record nothing.")
    ] = False,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Run a paused call with other arguments, as in `sayso edit 3f2a a=5 b=2`.

    If the tool adds a default or converts a value, a terminal shows that and asks before it runs.
    """
    given, person = pairs(changes or []), reviewer(by, groups)
    if not given and name is None:
        raise typer.BadParameter("give a change, such as a=5, or --name.")
    async with with_agent_of(cli, "pause", pause) as (runtime, id):
        found = await runtime.pause(id)
        schema = next((each.args_schema for each in found.workers if each.name == name), found.schema)
        args = found.shown.args | {key: values.parse(text, schema, key) for key, text in given.items()}
        decision = Edit(args=args, name=name, note=note)
        if dry_run:
            action = await runtime.preview(found.id, decision, by=person)
            cli.emit(action, spell(action.name, action.args))
            return Exit.DONE
        follower = Follower(cli, runtime, person)
        if follower.keyboard and found.status == "open":
            action = await runtime.preview(found.id, decision, by=person)
            if any(unseen_in(action.args, keep_digits(args, schema, action.args))):
                show_changes(follower.out, found.shown, action)
                if not await _confirms(follower.keyboard):
                    cli.note("Nothing was recorded, and the pause is still open.")
                    return Exit.PAUSED
            decision = Edit(args=action.args, name=name, note=note, exact=True)
        return await _record(cli, runtime, found, decision, person)


async def _confirms(keyboard: Keyboard) -> bool:
    keyboard.discard()
    with suppress(Left):
        return await keyboard.key({"c": "continue with this", "b": "back"}) == "c"
    return False


async def reject(
    cli: CommandLine,
    pauses: PauseIds,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="What the model is told.")
    ] = None,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Do not run a paused call. The agent is told, and goes on. If it may have run already, that stays unknown."""
    return await _decide_all(cli, pauses, Reject(message=message, note=note), reviewer(by, groups))


async def respond(
    cli: CommandLine,
    pause: PauseId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The result that the agent gets.")],
    as_json: AsJson = False,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Give a call's result yourself, without running it. This also answers a question that an agent asks."""
    result = from_json(text, "result") if as_json else text
    return await _decide(cli, pause, Respond(result=result, note=note), reviewer(by, groups))


async def retry(
    cli: CommandLine, pause: PauseId, note: Note = None, by: By = None, groups: Groups = None
) -> Exit:
    """Run a call again that started and never reported back. It may then take effect twice."""
    return await _decide(cli, pause, Retry(note=note), reviewer(by, groups))


async def _decide_all(
    cli: CommandLine, prefixes: list[str], decision: Approve | Reject, by: Reviewer
) -> Exit:
    """Decide several pauses, and carry their runs on with no prompts. A mistyped id stops it before it begins."""
    if len(prefixes) == 1:
        return await _decide(cli, prefixes[0], decision, by)
    bulk.check_request(prefixes, decision)
    by_agent: dict[str, list[str]] = {}
    async with cli.bare_runtime() as bare:
        ids = list(dict.fromkeys([await bare.find("pause", prefix) for prefix in prefixes]))
        shown = {id: await bare.pause(id) for id in ids}
        for id, pause in shown.items():
            by_agent.setdefault((await bare.run(pause.run)).agent, []).append(id)
    results: dict[str, DecisionResult] = {}
    lines = {id: f"{short(id)}  {wording.subject(pause)}\n  " for id, pause in shown.items()}
    for group in by_agent.values():
        async with with_agent_of(cli, "pause", group[0]) as (runtime, _):
            for result in await runtime.decide_many(group, decision, by=by):
                results[result.id] = result
                lines[result.id] += await _carry_on(runtime, result)
    cli.emit(Page(results[id] for id in ids), "\n".join(lines.values()))
    return Exit.FAILED if any(each.error for each in results.values()) else Exit.DONE


async def _carry_on(runtime: Runtime, result: DecisionResult) -> str:
    """Take a decided pause's run to its next stop, if its agent is here, and say how it stands."""
    if not (pause := result.pause):
        return f"Left alone: {result.error and result.error.message}"
    run = await (runtime.wait if await runtime.owns(pause.run) else runtime.run)(pause.run)
    return f"{wording.vote(pause.decisions[-1], pause)}. Run {short(run.id)} is {run.status}."


async def _decide(cli: CommandLine, prefix: str, decision: Decision, by: Reviewer) -> Exit:
    async with with_agent_of(cli, "pause", prefix) as (runtime, id):
        return await _record(cli, runtime, await runtime.pause(id), decision, by)


async def _record(cli: CommandLine, runtime: Runtime, pause: Pause, decision: Decision, by: Reviewer) -> Exit:
    run, after = await runtime.run(pause.run), await now(runtime)
    decided = await runtime.decide(pause.id, decision, by=by)
    follower = Follower(cli, runtime, by)
    follower.introduce(run.agent, run.model)
    if not cli.json:
        cli.note(f"{wording.subject(pause)}: {wording.vote(decided.decisions[-1], pause)}")
    return exit_for(await follower.follow(run.id, after))
