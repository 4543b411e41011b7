"""The commands that decide a pause, and then carry its run on to the next stop."""

from collections.abc import Callable
from typing import Annotated

import typer

from sayso.cli.command_line import CommandLine, Exit
from sayso.cli.following import Follower, exit_for, now, reviewer, with_agent
from sayso.cli.options import AsJson, By, Groups, PauseId, from_json, pairs
from sayso.records import Approve, Decision, Edit, Pause, Reject, Respond, Retry, Reviewer, TopUp
from sayso.terminal import values, wording

Note = Annotated[
    str | None, typer.Option("--note", metavar="TEXT", help="For the record. The model does not see it.")
]


async def approve(
    cli: CommandLine,
    pause: PauseId,
    remember: Annotated[
        bool, typer.Option("--remember", help="Allow this tool for the rest of the thread.")
    ] = False,
    tokens: Annotated[
        int | None, typer.Option("--top-up-tokens", metavar="N", help="Add to the thread's budget.")
    ] = None,
    usd: Annotated[
        float | None, typer.Option("--top-up-usd", metavar="USD", help="The same, in dollars.")
    ] = None,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Run a paused call as it was shown."""
    top_up = None if tokens is None and usd is None else TopUp(tokens=tokens or 0, usd=usd or 0)
    decision = Approve(remember=remember, top_up=top_up, note=note)
    return await _decide(cli, pause, lambda _: decision, reviewer(by, groups))


async def edit(
    cli: CommandLine,
    pause: PauseId,
    changes: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME=VALUE", help="Laid over the shown arguments. A value that is not text is JSON."
        ),
    ] = None,
    name: Annotated[
        str | None, typer.Option("--name", metavar="WORKER", help="Hand over to this worker instead.")
    ] = None,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Run a paused call with other arguments, as in `sayso edit 3f2a a=5 b=2`."""
    given = pairs(changes or [])
    if not given and name is None:
        raise typer.BadParameter("give a change, such as a=5, or --name.")

    def decision(pause: Pause) -> Edit:
        schema = next((each.args_schema for each in pause.workers if each.name == name), pause.schema)
        changed = {key: values.parse(text, schema, key) for key, text in given.items()}
        return Edit(args=pause.shown.args | changed, name=name, note=note)

    return await _decide(cli, pause, decision, reviewer(by, groups))


async def reject(
    cli: CommandLine,
    pause: PauseId,
    message: Annotated[
        str | None, typer.Option("--message", "-m", metavar="TEXT", help="What the model is told.")
    ] = None,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Do not run a paused call. The agent is told, and goes on."""
    return await _decide(cli, pause, lambda _: Reject(message=message, note=note), reviewer(by, groups))


async def respond(
    cli: CommandLine,
    pause: PauseId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="What stands as the call's result.")],
    as_json: AsJson = False,
    note: Note = None,
    by: By = None,
    groups: Groups = None,
) -> Exit:
    """Answer in a call's place, answer a question, or say how a call with an unknown outcome went."""
    result = from_json(text, "result") if as_json else text
    return await _decide(cli, pause, lambda _: Respond(result=result, note=note), reviewer(by, groups))


async def retry(
    cli: CommandLine, pause: PauseId, note: Note = None, by: By = None, groups: Groups = None
) -> Exit:
    """Run a call whose outcome is unknown once more. It may then have taken effect twice."""
    return await _decide(cli, pause, lambda _: Retry(note=note), reviewer(by, groups))


async def _decide(cli: CommandLine, prefix: str, decide: Callable[[Pause], Decision], by: Reviewer) -> Exit:
    async with cli.bare_runtime() as bare:
        pause = await bare.pause(await bare.find("pause", prefix))
        decision, run = decide(pause), await bare.run(pause.run)
        async with with_agent(cli, bare, run.agent) as runtime:
            after = await now(runtime)
            decided = await runtime.decide(pause.id, decision, by=by)
            follower = Follower(cli, runtime, by)
            follower.introduce(run.agent, run.model)
            if not cli.json:
                cli.note(f"{wording.subject(pause)}: {wording.vote(decided.decisions[-1], pause.shown)}")
            return exit_for(await follower.follow(run.id, after))
