"""Withdraws what reviewers have allowed for the rest of a thread."""

from collections.abc import Callable, Iterable

from sayso.errors import NotFound, quoted, suggest
from sayso.ledger import Tx, runs, secrets, threads
from sayso.masking.records import hide_record
from sayso.policy.names import matches
from sayso.records import Thread, ToolInfo


def withdraw(tx: Tx, thread_id: str, tool: str | None, command: str | None) -> None:
    """Withdraw one pattern of commands, all that one tool was allowed or, given neither, everything."""
    thread = threads.lock(tx, thread_id)
    known = secrets.of_thread(tx, thread.id)
    shown = hide_record(thread, known) if known else thread
    # People see a pattern with masks, so they may name it that way, and the error must not spell it out.
    as_shown = {
        real.pattern: seen.pattern
        for real, seen in zip(thread.allowed_commands, shown.allowed_commands, strict=True)
    }
    command = command and command.strip()

    def goes(name: str, pattern: str | None) -> bool:
        return tool in (None, name) and command in (None, pattern, pattern and as_shown[pattern])

    if not _drop(tx, thread, goes) and (named := tool if command is None else command) is not None:
        words = [word for each in _allowed(shown) for word in each if word]
        raise NotFound(f"Thread {thread.id} has no allowance for {quoted(named)}.{suggest(named, words)}")


def withdraw_ticked(tx: Tx, thread_id: str, interrupt: list[str], tools: Iterable[ToolInfo]) -> None:
    """Naming a tool in `interrupt` asks for pauses, so it ends the tool's allowances.

    A name that the thread's last run had too is older than any allowance that is left, and ends none.
    """
    thread = threads.lock(tx, thread_id)
    before = runs.get(tx, thread.last_run).interrupt
    ticked = set(interrupt).difference(before if isinstance(before, list) else ())
    names = {tool.name for tool in tools if matches(ticked, tool)}
    _drop(tx, thread, lambda name, _: name in names)


def _allowed(thread: Thread) -> list[tuple[str, str | None]]:
    whole = [(tool[-1], None) for tool in thread.remembered]
    return [*whole, *((each.tool[-1], each.pattern) for each in thread.allowed_commands)]


def _drop(tx: Tx, thread: Thread, goes: Callable[[str, str | None], bool]) -> bool:
    """`goes` gets a tool's name and a pattern, which is `None` where the whole tool is allowed."""
    if found := any(goes(*each) for each in _allowed(thread)):
        tools = [tool for tool in thread.remembered if not goes(tool[-1], None)]
        commands = [each for each in thread.allowed_commands if not goes(each.tool[-1], each.pattern)]
        threads.set_allowances(tx, thread.id, tools, commands)
    return found
