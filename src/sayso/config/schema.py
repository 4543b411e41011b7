"""The keys that each table of `sayso.toml` may have. A new setting is one more field here.

A field typed `Any` is passed on as it is to the class that the table describes, such as `Agent`, which checks
it for Python callers too. Only the keys that the file sets are passed on, so the defaults are that class's.
"""

from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, StrictBool, create_model

from sayso.policy.table import Table


def _text_or_table(model: Any) -> Any:
    if not isinstance(model, str | dict):
        raise ValueError("should be text in quotes, or a table of settings.")
    return model


ModelSetting = Annotated[Any, AfterValidator(_text_or_table)]
LazyTable = dict[str, Any]
"""A table that is checked when a command first needs it, so that a mistake in it stops no other command."""

_IMPORT: dict[str, Any] = {"import": str}
ImportedModel = create_model("ImportedModel", __base__=Table, **_IMPORT)
"""`{ import = "module:name" }`. Its key is a Python keyword, which a class statement cannot declare."""


class TopLevel(Table):
    db: str | None = None
    engine: str | None = None
    origin: str | None = None
    app: str | None = None
    model: ModelSetting = None
    agents: LazyTable = {}
    mcp: LazyTable = {}
    gateway: LazyTable | None = None
    notify: LazyTable | None = None
    people: LazyTable = {}
    server: LazyTable = {}


class AgentTable(Table):
    external: StrictBool = False
    tools: tuple[str, ...] = ()
    workers: tuple[str, ...] = ()
    graph: str | None = None
    model: ModelSetting = None
    models: dict[str, ModelSetting] = {}
    policy: LazyTable = {}
    template: Any = None
    prompt: Any = None
    prompts: Any = None
    description: Any = None
    examples: Any = None
    parallel: Any = None
    pass_mark: Any = None
    rounds: Any = None
    max_replans: Any = None


class ExternalAgentTable(Table):
    """An `[agents.NAME]` table with `external = true`."""

    external: StrictBool
    policy: LazyTable = {}
    callers: tuple[str, ...] | None = None
    description: Any = None
    collect_within: Any = None


class RuleTable(Table):
    """The keys of a rule that can name a function. `Rule` checks the others."""

    model_config = ConfigDict(extra="allow")

    facts: str | None = None
    when: str | None = None


class PolicyTable(Table):
    """The keys of a policy that can name functions. `Policy` checks the others."""

    model_config = ConfigDict(extra="allow")

    rules: tuple[RuleTable, ...] = ()
    breakpoints: tuple[str, ...] = ()


class McpTable(Table):
    cwd: str = ""
    command: Any = None
    args: Any = None
    env: Any = None
    url: Any = None
    headers: Any = None
    timeout: Any = None
    start_timeout: Any = None
    prefix: Any = None
    roots: Any = None


class GatewayTable(Table):
    servers: tuple[str, ...] = ()
    policy: LazyTable | None = None
    only: dict[str, tuple[str, ...]] = {}
    hold: Any = None
    collect_within: Any = None
    idle: Any = None


class NotifyTable(Table):
    urls: Any = None
    groups: Any = None
    webhook: Any = None
    slack: LazyTable | None = None
    console: Any = None
