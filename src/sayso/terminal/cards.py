"""Draws a pause as a card, with all that a person needs in order to decide it. Nothing that would run is ever cut."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.text import Text

from sayso.policy.breakpoints import dollars
from sayso.records import Action, Pause, Reason
from sayso.terminal import wording
from sayso.terminal.code_views import code_views, folder
from sayso.terminal.text import counted, label, literal, one_line, short, spell, trail, visible

CardRow = tuple[str, Text]

_TITLES = {
    "tool": "Tool call",
    "worker": "Hand-over",
    "plan": "Plan",
    "model": "Budget",
    "question": "Question",
}
_LEAD = re.compile(r" {0,2}(┆ |\$ |- |\d+\. )?")
_GUTTER = 9
_ONE_LINE = 70
"""The longest call that is shown on one line, and not argument by argument."""
_BAR = 20


def show_card(console: Console, pause: Pause, place: str = "") -> None:
    unknown = "retry" in pause.choices
    colour = "red" if unknown else "yellow"
    title = "Outcome unknown" if unknown else _TITLES[pause.call.kind]
    state = "" if pause.status == "open" else pause.status
    about = " · ".join(filter(None, [trail(pause.call.path), f"pause {short(pause.id)}", state, place]))
    lines = [Text.assemble(("╭─ ", colour), (title, f"bold {colour}"), (f" · {about}", "dim"))]
    heading = None
    for name, text in _rows(pause):
        # Each line starts inside the frame, so that no value can pass for a row of its own.
        for line in _wrapped(console, text) if console.is_terminal else [text]:
            gutter = "" if name == heading else name
            lines.append(Text.assemble(("│ ", colour), (f"{gutter:{_GUTTER}}", "dim"), line))
            heading = name
    console.print(Text("\n").join([Text(), *lines, Text("╰─", colour)]))


def _wrapped(console: Console, text: Text) -> Iterator[Text]:
    """The text within the card's width. What spills over hangs under where it began."""
    indent = len(lead[0]) if (lead := _LEAD.match(text.plain)) else 0
    room = max(console.width - _GUTTER - 2 - indent, 10)
    for number, line in enumerate(text[indent:].wrap(console, room, overflow="fold")):
        yield (Text(" " * indent) if number else text[:indent]) + line


def _rows(pause: Pause) -> Iterator[CardRow]:
    call = pause.call
    views = code_views(pause) if call.kind == "tool" else {}
    request = [("Request", Text(one_line(pause.request, 200), "dim"))] if pause.request else []
    if call.forgotten:
        yield "Call", Text(wording.subject(pause))
        yield "Erased", Text(f"Its thread was erased. `sayso log {pause.run}` says when and by whom.")
        yield from (("Votes", Text(wording.vote(vote, pause))) for vote in pause.decisions)
        return
    yield from request if views else ()
    yield from (("Facts", line) for line in _fields(pause.facts))
    for each in pause.evidence:
        source = f"{label(each.argument)}, as the agent saw it in {label(each.name)}"
        yield "Evidence", Text(source + (" (shortened)" if each.cut else ""), "dim")
        yield from (("Evidence", Text("  ") + line) for line in _fields(each.record))
    yield from _subject(pause, views)
    if place := folder(pause):
        yield "Folder", Text(place)
    if pause.ran_before:
        times = counted(len(pause.ran_before), "time")
        yield "Warning", Text(f"The same call has already taken effect in this thread, {times}.", "red")
    for change in wording.changes(call.proposed, pause.shown):
        yield "Edited" if call.edited else "Changed", Text(change)
    for reason in pause.reasons:
        yield "Why", Text(one_line(reason.message), "yellow")
        yield from (("Why", line) for line in _figures(reason))
    if "retry" in pause.choices and pause.status == "open":
        yield "Warning", Text("If the first attempt did take effect, a retry makes it happen twice.", "red")
    if call.late:
        yield "Reported", Text(f"{call.late.get('status')}, late: {literal(call.late.get('result'))}")
    for line in call.said.strip().splitlines():
        yield "Said", Text(visible(line), "italic")
    if call.kind in ("tool", "worker") and (purpose := pause.description.strip().partition("\n")[0]):
        yield "About", Text(one_line(purpose, 200), "dim")
    if claims := [key for key, value in pause.annotations.items() if value is True]:
        yield "About", Text(f"Its server claims: {', '.join(map(label, claims))}", "dim")
    if others := [label(each.name) for each in pause.workers if each.name != pause.shown.name]:
        yield "Others", Text(", ".join(others), "dim")
    yield from () if views else request
    if needs := wording.needs(pause):
        yield "Needs", Text(needs)
    for step in dict.fromkeys(review.escalation for review in pause.reviews if review.escalation):
        passed = " That time has passed." if step in pause.escalated else ""
        yield "Waiting", Text(f"It {wording.escalation(step)}.{passed}")
    yield from (("Revealed", Text(wording.reveal(each), "dim")) for each in pause.reveals)
    counted_at = {vote.at for vote in pause.decisions}
    for vote in [*(each for each in pause.earlier_edits if each.at not in counted_at), *pause.decisions]:
        yield "Votes", Text(wording.vote(vote, pause), "green")
    if deadline := wording.deadline(pause):
        yield "Expires", Text(deadline)
    if caller := wording.caller(call):
        yield "Caller", Text(caller)
    shares_thread = call.external and (call.external.thread_name or call.external.idle)
    if shares_thread and pause.status == "open" and "approve" in pause.choices and not pause.reviewers:
        yield "Reach", Text(f"An allowance holds {wording.reach(pause)}.", "dim")


def _subject(pause: Pause, views: Mapping[str, list[Text]]) -> Iterator[CardRow]:
    kind, shown = pause.call.kind, pause.shown
    if steps := plan_steps(pause):
        for number, step in enumerate(steps, 1):
            yield "Steps", Text(f"{number}. {one_line(step)}", "bold")
        yield from (
            ("With", line) for line in _fields({k: v for k, v in shown.args.items() if k != "steps" and v})
        )
    elif kind == "model":
        yield "Next", Text("One more request to the model", "bold")
    elif kind == "question":
        yield from (("Asks", line) for line in _fields(shown.args))
    else:
        yield from (("Worker" if kind == "worker" else "Call", line) for line in _call(shown, views))


def plan_steps(pause: Pause) -> list[str]:
    steps = pause.shown.args.get("steps") if pause.call.kind == "plan" else None
    return steps if isinstance(steps, list) and all(isinstance(each, str) for each in steps) else []


def _call(action: Action, views: Mapping[str, list[Text]]) -> Iterator[Text]:
    if views:
        yield Text(label(action.name), "bold")
        for key, value in action.args.items():
            yield from views[key] if key in views else _fields({key: value})
    elif len(whole := spell(action.name, action.args)) <= _ONE_LINE:
        yield Text(whole, "bold")
    else:
        yield Text(label(action.name), "bold")
        yield from (Text("  ") + line for line in _fields(action.args))


def _fields(values: Mapping[str, Any]) -> Iterator[Text]:
    for key, value in values.items():
        name = Text.assemble((label(key), "cyan"), ":")
        if isinstance(value, str) and "\n" in value:
            yield name
            yield from (Text.assemble(("  ┆ ", "dim"), visible(line)) for line in value.split("\n"))
        elif isinstance(value, list) and len(literal(value)) > _ONE_LINE:
            yield name
            yield from (Text(f"  - {literal(item)}") for item in value)
        else:
            yield name + f" {literal(value)}"


def _figures(reason: Reason) -> Iterator[Text]:
    if reason.kind == "cost":
        for unit, limit in reason.detail.get("limit", {}).items():
            if limit is not None:
                spent = reason.detail["spent"][unit]
                filled = _BAR if spent >= limit else int(_BAR * spent / limit)
                figures = (
                    f"{spent:,} of {limit:,} tokens"
                    if unit == "tokens"
                    else f"{dollars(spent)} of {dollars(limit)}"
                )
                yield Text.assemble(
                    "  ", ("█" * filled, "yellow"), ("░" * (_BAR - filled), "dim"), f" {figures}"
                )
    if reason.kind == "progress":
        for number, each in enumerate(reason.detail.get("calls", ()), 1):
            yield Text(f"  {number}. {spell(each['name'], each['args'])} → {literal(each['result'])}")
