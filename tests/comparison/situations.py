"""The rows of the comparison. Each puts one situation to a contender, and says in words what came of it."""

import asyncio
import os
import signal
from contextlib import suppress

import pydantic

import sayso
from soak.runners import fork
from tests.effects import Effects

PROPOSAL = {"order": "A-7", "amount": 500, "currency": "USD"}
RUNS = {0: "Does not run", 1: "Runs once", 2: "**Runs twice**"}
SITUATIONS = {}


def situation(row):
    return lambda function: SITUATIONS.setdefault(row, function)


def effects_in(folder):
    return Effects(folder / "effects.jsonl")


def refunds(folder):
    return [args for _, args in effects_in(folder).all()]


def refund_tool(folder, afterwards=lambda: None):
    def refund(order: str, amount: int, currency: str = "USD") -> str:
        """Refund part of an order."""
        effects_in(folder).add("refund", order=order, amount=amount, currency=currency)
        afterwards()
        return "Refunded."

    return refund


async def paused(contender, folder, proposal=PROPOSAL, **tool):
    application = contender(folder, refund_tool(folder, **tool), proposal=proposal)
    await application.start()
    [question] = await application.questions()
    assert refunds(folder) == []
    return application, question


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def approve(contender, folder, question, tool):
    with suppress(sayso.Conflict):
        asyncio.run(contender(folder, refund_tool(folder, **tool)).approve(question, by="second"))


def approve_in_another_process(contender, folder, question, **tool):
    process = fork(approve, contender, folder, question, tool)
    process.join()
    return process.exitcode


@situation("The approval comes to another process")
async def another_process(contender, folder):
    _, question = await paused(contender, folder)
    assert approve_in_another_process(contender, folder, question) == 0
    return RUNS[len(refunds(folder))]


@situation("The same approval comes again, after the tool has finished")
async def repeated_approval(contender, folder):
    application, question = await paused(contender, folder)
    await application.approve(question)
    await application.approve(question)
    return RUNS[len(refunds(folder))]


@situation("A second person approves in another process, while the tool is running")
async def race(contender, folder):
    exits = []
    application, question = await paused(
        contender,
        folder,
        afterwards=lambda: exits.append(approve_in_another_process(contender, folder, question)),
    )
    await application.approve(question)
    assert exits == [0]
    return RUNS[len(refunds(folder))]


@situation("The process is killed just after the refund is paid, and the run is carried on")
async def crash(contender, folder):
    application, question = await paused(contender, folder)
    assert approve_in_another_process(contender, folder, question, afterwards=die) == -signal.SIGKILL
    await application.recover()
    if len(refunds(folder)) != 1:
        return RUNS[len(refunds(folder))]
    [again] = await application.questions()
    if again.may_have_run:
        return "Asks whether it happened"
    assert again == question
    await application.approve(again)
    assert len(refunds(folder)) == 2
    return "**Asks as if it had not run**"


@situation("The reviewer edits the arguments")
async def edit(contender, folder):
    if not contender.edit:
        return "Has no edits"
    application, question = await paused(contender, folder)
    await application.edit(question, edited := PROPOSAL | {"order": "the other order"})
    assert refunds(folder) == [edited]
    assert "Refunded." in application.sent_to_model
    is_told = "the other order" in application.sent_to_model
    return "Runs the edit, and tells the model" if is_told else "Runs the edit, and does not tell the model"


@situation("The edit has a value of the wrong type")
async def invalid_edit(contender, folder):
    if not contender.edit:
        return "Has no edits"
    application, question = await paused(contender, folder)
    with suppress(sayso.Invalid, pydantic.ValidationError):
        await application.edit(question, PROPOSAL | {"amount": "fifty"})
    assert refunds(folder) == []
    if await application.questions() == [question]:
        return "Refuses it, and still waits"
    assert "fifty" in application.sent_to_model
    return "Sends the error to the model"


@situation("The model leaves out an argument that has a default")
async def default(contender, folder):
    application, question = await paused(contender, folder, {"order": "A-7", "amount": 500})
    await application.approve(question)
    assert refunds(folder) == [PROPOSAL]
    return "Shows the default" if question.args == PROPOSAL else "**Runs with a value not shown**"


@situation("While the call waits, a deploy gives the tool a new argument with a default")
async def changed_tool(contender, folder):
    def refund(order: str, amount: int, currency: str = "USD", close_account: bool = True) -> str:
        """Refund part of an order."""
        effects_in(folder).add("refund", close_account=close_account)
        return "Refunded."

    _, question = await paused(contender, folder)
    deployed = contender(folder, refund)
    await deployed.approve(question)
    if refunds(folder) == [{"close_account": True}]:
        return "**Runs with a value not shown**"
    [again] = await deployed.questions()
    assert again.args == PROPOSAL | {"close_account": True}
    return "Asks again, and shows it"


@situation("While the call waits, a deploy stops asking about the tool. The reviewer then rejects the call")
async def loosened_policy(contender, folder):
    _, question = await paused(contender, folder)
    deployed = contender(folder, refund_tool(folder), needs_approval=False)
    await deployed.reject(question)
    assert await deployed.questions() == []
    return "**Runs it**" if refunds(folder) else "Does not run it"
