"""`sayso check`: load everything that the settings name, and say what would happen to each tool."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
from pydantic import Field

from sayso.agents.agent import Agent
from sayso.cli.command_line import CommandLine, Exit
from sayso.errors import quoted
from sayso.gate.external_agent import ExternalAgent
from sayso.hooks.clients import CLIENTS
from sayso.hooks.status import hooks_of
from sayso.policy import Budget, Policy
from sayso.policy.breakpoints import dollars
from sayso.policy.digest import digest_of
from sayso.policy.explain import RuleSummary, ToolSummary, explain, tools_named_in
from sayso.policy.functions import name_of
from sayso.policy.matching import split_exceptions
from sayso.policy.sensitive import Sensitive
from sayso.records import AgentInfo, Record, ToolInfo
from sayso.terminal import wording
from sayso.terminal.text import one_line, padded, widest


class Explained(Record):
    """The gateway, or an agent under the agents above it, whose policies it also answers to."""

    path: list[str]
    model: str | None
    tools: list[ToolSummary]
    budgets: list[Budget]
    repeats: int | None
    breakpoints: list[str]
    max_steps: int | None
    sensitive: list[Sensitive] = Field(exclude_if=lambda settings: not settings)
    policy: str
    """The digest that its calls have on record."""


async def check(
    cli: CommandLine,
    live: Annotated[
        bool, typer.Option("--live", help="Also send each model one small request with its agent's tools.")
    ] = False,
) -> None:
    """Verify sayso.toml and explain its policies.

    Loads every agent, connects to its MCP servers and says what would happen to each tool, and why. Warns of
    unfinished runs that could not go on with the agents as they are now, and says whether the hook of each
    coding agent is in force in this folder. No tool runs, and no model is asked unless you give --live.
    """
    config = cli.config
    runtime = config.runtime(advance="none")
    _ = config.servers  # those that no agent uses are checked too
    with TemporaryDirectory() as scratch:
        if "://" not in config.db and not Path(config.db).exists():  # a check leaves no ledger behind
            runtime.db = Path(scratch, "ledger.db")
        async with runtime:
            agents = [each for info in runtime.agents for each in _team(config.agent(info.name), info)]
            obstacles = await runtime.obstacles()
            loaded = [(config.agent(info.name), info) for info in runtime.agents]
    served = None
    if gateway := config.gateway:
        with config.naming_errors("gateway"):
            tools = await gateway.tools(with_requests=True)
        summaries = [
            gateway.policies.explain(tool).model_copy(update={"name": _name(tool)}) for tool in tools
        ]
        served = _explained(["gateway"], [gateway.policy], summaries)

    lines = [line for each in [*agents, served] if each for line in _section(each)]
    file = config.file and str(config.file)
    checked: dict[str, object] = {"file": file, "agents": agents, "gateway": served}
    hooks = [each for client in CLIENTS.values() for each in hooks_of(client, Path.cwd())]
    if any(each.installed for each in hooks) or any(info.external for info in runtime.agents):
        checked["hooks"] = hooks
        lines += [*(line for each in hooks for line in each.lines()), ""]
    source = config.file or "There is no sayso.toml here, so these are the bundled examples. Each"
    lines.append(f"{source} loads.")
    checked["warnings"] = [{"run": run, "message": cause} for run, cause in obstacles.items()]
    models = []
    if live:
        from sayso.cli.check_models import ask_models, report  # it loads LangChain

        checked["models"] = models = await ask_models(loaded)
        lines += ["", *report(models)]
    cli.emit(checked, "\n".join(lines))
    for run, cause in obstacles.items():
        cli.note(f"Warning: run {run} is unfinished, and could not go on. {cause}")
    if any(each.error for each in models):
        raise typer.Exit(Exit.FAILED)


def _name(tool: ToolInfo) -> str:
    """Requests such as `resources/read` have the same name on every server of a gateway."""
    return f"{tool.server}:{tool.name}" if "/" in tool.name else tool.name


def _team(agent: Agent | ExternalAgent, info: AgentInfo, above: Sequence[Agent] = ()) -> Iterator[Explained]:
    if isinstance(agent, ExternalAgent):
        tools = [explain(tool, [agent.policy]) for tool in tools_named_in(agent.policy)]
        yield _explained([agent.name], [agent.policy], tools)
        return
    chain = [*above, agent]
    policies = [each.policy for each in chain]
    max_steps = min(policy.max_steps for policy in policies)
    tools = [explain(tool, policies) for tool in info.tools]
    tools += [explain(ToolInfo(name=each.name), policies, is_worker=True) for each in info.workers]
    yield _explained([each.name for each in chain], policies, tools, info.model, max_steps)
    for worker, below in zip(agent.workers, info.workers, strict=True):
        yield from _team(worker, below, chain)


def _explained(
    path: list[str],
    policies: list[Policy],
    tools: list[ToolSummary],
    model: str | None = None,
    max_steps: int | None = None,
) -> Explained:
    return Explained(
        path=path,
        model=model,
        tools=tools,
        budgets=[policy.budget for policy in policies if policy.budget],
        repeats=min((policy.repeats for policy in policies if policy.repeats), default=None),
        breakpoints=[name_of(function) for policy in policies for function in policy.breakpoints],
        max_steps=max_steps,
        sensitive=[policy.sensitive for policy in policies if policy.sensitive],
        policy=digest_of(policies),
    )


def _section(agent: Explained) -> Iterator[str]:
    yield " > ".join(agent.path) + (f"  ({agent.model})" if agent.model else "")
    is_external = any(tool.name == "*" for tool in agent.tools)
    yield from _rule_by_rule(agent.tools) if is_external else _tools(agent.tools)
    stops = [f"at {budget.tokens:,} tokens" for budget in agent.budgets if budget.tokens is not None]
    stops += [f"at {dollars(budget.usd)}" for budget in agent.budgets if budget.usd is not None]
    stops += [f"at {agent.repeats} repeats with no progress"] if agent.repeats else []
    stops += [f"when {name} says so" for name in agent.breakpoints]
    if stops:
        yield f"  Any call also pauses {', or '.join(stops)}."
    if names := dict.fromkeys(name for each in agent.sensitive for name in each.arguments):
        yield f"  Masked arguments: {one_line(', '.join(names))}"
        if is_external:
            yield "  Check their spelling yourself, since this agent's tools are not known here."
    for pattern in dict.fromkeys(pattern for each in agent.sensitive for pattern in each.patterns):
        yield f"  Masked pattern: {one_line(pattern)}"
    if agent.max_steps:
        yield f"  A run fails after {agent.max_steps:,} steps."
    yield ""


def _tools(tools: Sequence[ToolSummary]) -> Iterator[str]:
    width = widest(one_line(tool.name) for tool in tools)
    for tool in tools:
        rules = [rule for rule in tool.rules if _conditions(rule) or _terms(rule)]
        rows = [f"{rule.then:5}  {_clause(rule)}" for rule in rules]
        rows.append(f"{tool.then:5}  {_otherwise(tool)}")
        for place, row in enumerate(rows):
            yield f"  {padded('' if place else one_line(tool.name), width)}  {row}"


def _rule_by_rule(tools: Sequence[ToolSummary]) -> Iterator[str]:
    """For an agent whose tools are not known, so that a rule for many tools is shown once."""
    rules: dict[tuple[str, str], list[str]] = {}
    otherwise: dict[tuple[str, str], list[str]] = {}
    for tool in tools:
        for rule in tool.rules:
            if _conditions(rule) or _terms(rule):
                rules.setdefault((rule.then, _clause(rule)), []).append(tool.name)
        otherwise.setdefault((tool.then, _otherwise(tool)), []).append(tool.name)
    for rows, any_tool in ((rules, "Any tool"), (otherwise, "Any other tool")):
        for (then, text), names in sorted(rows.items(), key=lambda row: "*" in row[1]):
            first, *rest = _wrapped(any_tool if "*" in names else ", ".join(names)) + _wrapped(text)
            yield f"  {then:5}  {first}"
            yield from (" " * 9 + row for row in rest)


def _wrapped(text: str) -> list[str]:
    """Each list of patterns starts a row, and no pattern is split."""
    text = re.sub(r'"(?:\\.|[^"\\])*"', lambda pattern: pattern[0].replace(" ", "\0"), text)
    clauses = re.split(r'(?<=") (?=but not |and )|(?<=":) ', text)
    rows = [row for each in clauses for row in textwrap.wrap(each, 100, break_on_hyphens=False)]
    return [row.replace("\0", " ") for row in rows]


def _otherwise(tool: ToolSummary) -> str:
    text = ("Otherwise: " if any(map(_conditions, tool.rules)) else "") + tool.why
    text += " Idempotent." if tool.idempotent else ""
    return text + (f" Time limit: {tool.timeout}." if tool.timeout else "")


def _clause(rule: RuleSummary) -> str:
    text = f"When {' and '.join(conditions)}" if (conditions := _conditions(rule)) else "Always"
    text += f": {rule.reason}" if rule.reason else ""
    return text + (f" ({'; '.join(terms)})" if (terms := _terms(rule)) else "")


def _conditions(rule: RuleSummary) -> list[str]:
    how_many = "each" if rule.then == "allow" else "any"
    where = f" in {rule.argument}" if rule.argument else ""
    conditions = []
    if rule.commands:
        conditions.append(f"{how_many} command{where} matches {_patterns(rule.commands)}")
    if rule.paths:
        conditions.append(
            f"{how_many} path{' in it' if rule.commands else where} matches {_patterns(rule.paths)}"
        )
    return conditions + ([rule.when] if rule.when else [])


def _patterns(patterns: Sequence[str]) -> str:
    wanted, excepted = (", ".join(map(quoted, each)) for each in split_exceptions(patterns))
    return wanted + (f" but not {excepted}" if excepted else "")


def _terms(rule: RuleSummary) -> list[str]:
    terms = [f"facts from {rule.facts}"] if rule.facts else []
    if rule.reviewers or rule.approvals > 1:
        terms.append(wording.demand(rule.approvals, rule.reviewers))
    if rule.escalation:
        terms.append(wording.escalation(rule.escalation))
    if not rule.remember:
        terms.append("asks every time")
    return terms + ([f"expires after {rule.expires_after}"] if rule.expires_after else [])
