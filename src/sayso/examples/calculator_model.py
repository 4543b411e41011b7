"""The calculators' offline model, in every role. It takes every number from the task or from a tool's result."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolCall

from sayso.agents.templates.planning import MOST_STEPS
from sayso.examples.arithmetic import NUMBER, Number, Unreadable, literal, number, operation, read
from sayso.examples.offline import OfflineModel, PastCall, this_turn
from sayso.testing import call, reply

_TOOLS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mult", ast.Div: "div"}
_STEP = re.compile(r"(?:.*?\b(x[0-9]+)\s*=)?(.*)", re.DOTALL)
_SCOPE = (
    "I am an offline model made of rules, and I only do arithmetic with + - * / and brackets, such as 2-10*5."
)


class _NeedsCalls(Exception):
    """The next result is missing. The arguments are the text and the calls of the reply that asks for it."""


class _Stuck(Exception):
    """A call gave no number to go on with."""


class CalculatorModel(OfflineModel):
    def rules(self, messages: list[BaseMessage]) -> AIMessage:
        task, outcomes = this_turn(messages)
        role = task.response_metadata.get("role")
        try:
            if role is None:
                return AIMessage(f"The answer is {self._solve(task.text, outcomes)}")
            summary = json.loads(task.text)
            if role == "writer":
                return AIMessage(_writer(summary))
            if role in ("planner", "critic"):
                return AIMessage(json.dumps(_planner(summary) if role == "planner" else _critic(summary)))
            evaluator = _Evaluator(self.tool_names, outcomes, _reported(summary))
            name, value = evaluator.step(summary["your_step"], len(summary.get("steps_done", ())) + 1)
            return AIMessage(f"{name} = {value}")
        except _NeedsCalls as needed:
            return reply(*needed.args)
        except Unreadable as problem:
            return AIMessage(f"FAILED: {problem}" if role else _cannot_read(problem))
        except _Stuck as problem:
            return AIMessage(f"FAILED: {problem}" if role else f"I could not finish. {problem}")

    def _solve(self, task: str, outcomes: list[PastCall]) -> Number:
        plans = [each for each in outcomes if each.name == "plan"]
        evaluator = _Evaluator(self.tool_names, outcomes[len(plans) :], {})
        if "plan" not in self.tool_names or len(_split(read(task))) < 2:
            return evaluator.solve(read(task), task)
        if not (plans and plans[-1].worked):
            refused = [(each.args["steps"], each.text.partition("Reason: ")[2]) for each in plans]
            raise _NeedsCalls("This takes a few steps.", call("plan", steps=_plan(task, refused)))
        steps = re.findall(r"^[0-9]+\. (.*)", plans[-1].text, re.MULTILINE)
        return [evaluator.step(step, place) for place, step in enumerate(steps, 1)][-1][1]


class _Evaluator:
    """Goes through an expression, taking the results so far in order, until it comes to one that is missing."""

    def __init__(self, tools: Sequence[str], outcomes: Iterable[PastCall], known: dict[str, Number]) -> None:
        self._tools, self._outcomes, self._known = tools, iter(outcomes), known

    def step(self, step: str, place: int) -> tuple[str, Number]:
        [(name, expression), *_] = _STEP.findall(step)
        name = name or f"x{place}"
        self._known[name] = self.solve(read(expression, self._known))
        return name, self._known[name]

    def solve(self, tree: ast.expr, text: str | None = None) -> Number:
        if "add" in self._tools or (root := operation(tree)) is None:
            return self._value(tree)
        if operation(root.left) and operation(root.right):
            left, right = self._hand_over(self._spell(root.left), self._spell(root.right))
            tree, text = ast.BinOp(ast.Constant(left), root.op, ast.Constant(right)), None
        return self._hand_over(text or self._spell(tree))[0]

    def _value(self, node: ast.expr) -> Number:
        if (due := operation(node)) is None:
            value = literal(node)
            return self._known[ast.unparse(node).lstrip("+")] if value is None else value
        a, b = self._value(due.left), self._value(due.right)
        said = f"Working out {ast.unparse(ast.BinOp(ast.Constant(a), due.op, ast.Constant(b)))}."
        return self._results(said, call(_TOOLS[type(due.op)], a=a, b=b))[0]

    def _spell(self, node: ast.expr) -> str:
        return re.sub(r"x[0-9]+", lambda name: str(self._known[name[0]]), ast.unparse(node))

    def _hand_over(self, *tasks: str) -> list[Number]:
        worker = self._tools[0]
        return self._results(f"This is for {worker}.", *(call(worker, task=task) for task in tasks))

    def _results(self, said: str, *calls: ToolCall) -> list[Number]:
        outcomes = [outcome for _, outcome in zip(calls, self._outcomes, strict=False)]
        if not outcomes:
            raise _NeedsCalls(said, *calls)
        return [_number_in(outcome) for outcome in outcomes]


def _number_in(outcome: PastCall) -> Number:
    text = outcome.text
    numbers = re.findall(rf"-?{NUMBER}", text)
    if text.startswith("I could not finish. "):
        raise _Stuck(text.removeprefix("I could not finish. "))
    if not outcome.worked:
        raise _Stuck(f"{outcome.name} gave no result: {text}")
    if len(numbers) != 1 or re.search(r"\[|-?Infinity|NaN", text):
        raise _Stuck(f"{outcome.name} gave something other than a number: {text}")
    return number(numbers[0])


def _split(tree: ast.expr) -> list[str]:
    """One step for each operation."""
    steps: list[str] = []

    def name(node: ast.expr) -> ast.expr:
        if (due := operation(node)) is None:
            return node
        expression = ast.unparse(ast.BinOp(name(due.left), due.op, name(due.right)))
        steps.append(f"Work out x{len(steps) + 1} = {expression}")
        return ast.Name(f"x{len(steps)}")

    name(tree)
    return steps


def _plan(task: str, refused: list[tuple[list[str], str]]) -> list[str]:
    """A plan that has not been refused. An expression given as the reason for a refusal replaces the task."""
    tree = read(task)
    for _, reason in refused:
        with suppress(Unreadable):
            tree = read(reason)
    for steps in (_split(tree), [f"Work out x1 = {ast.unparse(tree)}"]):
        if 0 < len(steps) <= MOST_STEPS and all(steps != earlier for earlier, _ in refused):
            return steps
    raise _Stuck("Every plan that I can make was refused.")


def _cannot_read(problem: Unreadable) -> str:
    return f"I cannot read that. {problem} {_SCOPE}"


def _reported(summary: dict[str, Any]) -> dict[str, Number]:
    reports = (step["report"].partition(" = ") for step in summary.get("steps_done", ()))
    return {name: number(value) for name, _, value in reports if re.fullmatch(r"x[0-9]+", name)}


def _planner(summary: dict[str, Any]) -> dict[str, Any]:
    if "steps_done" in summary:  # arithmetic has no second way round a step that failed
        return {"answer": _writer(summary)}
    refused = [(each["args"]["steps"], each.get("reason") or "") for each in summary.get("actions", ())]
    try:
        if (value := literal(read(summary["task"]))) is not None:
            return {"answer": f"The answer is {value}"}
        return {"steps": _plan(summary["task"], refused)}
    except Unreadable as problem:
        return {"answer": _cannot_read(problem)}
    except _Stuck as problem:
        return {"answer": f"I could not finish. {problem}"}


def _writer(summary: dict[str, Any]) -> str:
    if "steps_done" not in summary:
        return "I could not finish. No plan was accepted."
    report = summary["steps_done"][-1]["report"]
    if report.startswith("FAILED: "):
        return f"I could not finish. {report.removeprefix('FAILED: ')}"
    return f"The answer is {report.partition(' = ')[2]}"


def _critic(summary: dict[str, Any]) -> dict[str, Any]:
    """Checks the answer against the last result, and not against the task, which a reviewer may have amended."""
    claimed = re.findall(rf"^The answer is (-?{NUMBER})$", summary.get("answer", ""))
    results = [each["result"] for each in summary.get("actions", ()) if "result" in each]
    if not (claimed and results):
        return {"score": 1, "feedback": "The answer claims nothing that a tool should have given."}
    if number(claimed[0]) in map(number, re.findall(rf"-?{NUMBER}", results[-1])):
        return {"score": 1, "feedback": "The answer matches the last result."}
    return {"score": 0, "feedback": f"The last result was {results[-1]}, not {claimed[0]}."}
