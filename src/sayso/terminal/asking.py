"""Offers the keys that a pause takes, and turns the person's answer into a decision."""

from collections.abc import Awaitable, Callable

from rich.console import Console
from rich.text import Text

from sayso.errors import Invalid
from sayso.policy.allowances import check_patterns, offered_patterns
from sayso.records import Abort, Approve, Decision, Pause, Reject, Respond, Retry, TopUp
from sayso.terminal.cards import show_card
from sayso.terminal.editing import Editor, Preview
from sayso.terminal.keyboard import Keyboard

_KEYS = {
    "approve": ("c", "continue"),
    "retry": ("t", "retry"),
    "edit": ("e", "edit"),
    "reject": ("r", "reject"),
    "respond": ("s", "respond"),
    "abort": ("a", "abort"),
}
_UNKNOWN = {"t": "run it again", "r": "leave it unknown", "s": "it happened"}


def menu(pause: Pause) -> dict[str, str]:
    """The keys that this pause takes."""
    keys = dict(each for choice, each in _KEYS.items() if choice in pause.choices)
    if pause.masked:
        keys["v"] = "reveal"
    if "retry" in pause.choices:
        return keys | _UNKNOWN
    kinds = {reason.kind for reason in pause.reasons}
    # Always allowing lifts no breakpoint and no named review, so it is offered only where it would help.
    if kinds & {"action", "interrupt"} and pause.call.kind in ("tool", "worker") and not pause.reviews:
        keys["w"] = "always allow"
        if offered_patterns(pause):
            keys["p"] = "allow this command"
    if "cost" in kinds:
        keys["u"] = "top up"
    return keys


async def ask(
    console: Console,
    keyboard: Keyboard,
    pause: Pause,
    preview: Preview,
    reveal: Callable[[], Awaitable[Pause]],
) -> Decision:
    """What the person decides about a pause whose card they have seen. Raises `Left` if they leave."""
    while True:
        match await keyboard.key(menu(pause)):
            case "c":
                return Approve()
            case "v":
                show_card(console, pause := await reveal())
            case "w":
                return Approve(remember=True)
            case "p":
                if commands := await _patterns(console, keyboard, pause):
                    return Approve(commands=commands)
            case "t":
                return Retry()
            case "a":
                return Abort()
            case "r" if pause.call.kind == "model":
                return Reject()
            case "r":
                return Reject(
                    message=(await keyboard.line("Tell the agent why (optional): ")).strip() or None
                )
            case "s":
                if result := await keyboard.line("Answer: " if pause.call.kind == "question" else "Result: "):
                    return Respond(result=result)
            case "u":
                if top_up := await _top_up(console, keyboard, pause):
                    return Approve(top_up=top_up)
            case "e":
                if edit := await Editor(console, keyboard, pause, preview).edit():
                    return edit


async def _patterns(console: Console, keyboard: Keyboard, pause: Pause) -> list[str]:
    patterns = []
    for exact, wider in offered_patterns(pause)[:20]:
        console.print(Text(f"Keep the command as it is, or widen it, as in: {wider}", style="dim"))
        if pattern := (await keyboard.line("Allow for this thread: ", exact)).strip():
            patterns.append(pattern)
    try:
        if not pause.masked:  # otherwise only the decision can check them, against the real command
            check_patterns(patterns, pause)
    except Invalid as error:
        console.print(Text(error.message, style="red"))
        return []
    return patterns


async def _top_up(console: Console, keyboard: Keyboard, pause: Pause) -> TopUp | None:
    [limits] = [reason.detail["limit"] for reason in pause.reasons if reason.kind == "cost"]
    amounts = {}
    for unit, limit in limits.items():
        if limit is not None and (answer := (await keyboard.line(f"Add {unit}: ")).strip()):
            # A comma is left in dollars, and so refused: "1,5" could mean either 1.5 or 15.
            amounts[unit] = answer.replace(",", "") if unit == "tokens" else answer.removeprefix("$")
    try:
        return TopUp.model_validate(amounts) if amounts else None
    except (Invalid, ValueError):
        console.print("Give whole tokens, as in 5000, or dollars, as in 1.50.", style="red")
        return None
