"""sayso gives people the say over what their AI agents do.

Names load on first use, so that reading the ledger never pays for importing LangChain.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso import server as server
    from sayso import testing as testing
    from sayso.agents.agent import Agent
    from sayso.agents.langgraph.middleware import GateMiddleware
    from sayso.agents.langgraph.toolbox import toolbox
    from sayso.errors import (
        ConfigError,
        Conflict,
        Forbidden,
        Invalid,
        LedgerError,
        NotFound,
        SaysoError,
        UnknownOutcome,
    )
    from sayso.notify import Notify
    from sayso.policy import Budget, Candidate, Policy, Price, Rule, ThreadState, Verdict
    from sayso.records import (
        Abort,
        Approve,
        Call,
        Decision,
        Edit,
        Event,
        Message,
        Pause,
        Reject,
        Respond,
        Retry,
        Reviewer,
        Run,
        Thread,
        TopUp,
        Usage,
    )
    from sayso.runtime import Runtime
    from sayso.terminal.blocking import run
    from sayso.tools.mcp import McpServer
    from sayso.tools.tool import Context

_HOMES = {
    "agents.agent": "Agent",
    "agents.langgraph.middleware": "GateMiddleware",
    "agents.langgraph.toolbox": "toolbox",
    "terminal.blocking": "run",
    "errors": "ConfigError Conflict Forbidden Invalid LedgerError NotFound SaysoError UnknownOutcome",
    "notify": "Notify",
    "policy": "Budget Candidate Policy Price Rule ThreadState Verdict",
    "records": "Abort Approve Call Decision Edit Event Message Pause Reject Respond Retry Reviewer Run "
    "Thread TopUp Usage",
    "runtime": "Runtime",
    "tools.mcp": "McpServer",
    "tools.tool": "Context",
}

__all__ = [
    "Abort",
    "Agent",
    "Approve",
    "Budget",
    "Call",
    "Candidate",
    "ConfigError",
    "Conflict",
    "Context",
    "Decision",
    "Edit",
    "Event",
    "Forbidden",
    "GateMiddleware",
    "Invalid",
    "LedgerError",
    "McpServer",
    "Message",
    "NotFound",
    "Notify",
    "Pause",
    "Policy",
    "Price",
    "Reject",
    "Respond",
    "Retry",
    "Reviewer",
    "Rule",
    "Run",
    "Runtime",
    "SaysoError",
    "Thread",
    "ThreadState",
    "TopUp",
    "UnknownOutcome",
    "Usage",
    "Verdict",
    "run",
    "toolbox",
]

if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name in ("server", "testing"):
            return import_module(f"sayso.{name}")
        for home, names in _HOMES.items():
            if name in names.split():
                value = globals()[name] = getattr(import_module(f"sayso.{home}"), name)
                return value
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
