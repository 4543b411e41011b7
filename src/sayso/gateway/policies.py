"""Works out how a gateway's policy applies to each tool, and to the requests that count as tools."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sayso.gateway.request_tools import PROMPT, READ, SAMPLE
from sayso.policy import Policy, Rule
from sayso.policy.explain import ToolSummary, explain
from sayso.policy.names import Named, matches
from sayso.records import ToolInfo


@dataclass(frozen=True)
class Policies:
    written: Policy
    only: Mapping[str, Sequence[str]]
    """For some of the servers, the only tools that they may offer."""

    def of(self, tool: Named) -> Policy:
        listed = self.only.get(tool.server or "")
        if listed is not None and tool.name not in (*listed, PROMPT):
            denial = Policy(rules=[Rule("*", then="deny", reason="It is not listed under gateway.only")])
            return denial.model_copy(update={"sensitive": self.written.sensitive})
        return self._of_request(tool.name) if tool.name in (READ, SAMPLE, PROMPT) else self.written

    def explain(self, tool: Named) -> ToolSummary:
        return explain(tool, [self.of(tool)])

    def _of_request(self, name: str) -> Policy:
        """A policy that was written about tools must not let these requests through by chance.

        A resource can hold the very file that a denied tool would read. So only a name with a slash in it
        allows one, and neither `default = "allow"` nor a pattern such as "*" does. Prompts are the user's own
        choice, so they also ask only by name. Whatever denies applies to all three.
        """

        def naming(patterns: Iterable[str]) -> tuple[str, ...]:
            unqualified = ToolInfo(name=name)
            return tuple(it for it in patterns if "/" in it and matches([it.rpartition(":")[2]], unqualified))

        policy = self.written
        by_name, default = (("allow", "ask"), "allow") if name == PROMPT else (("allow",), "ask")
        lists = {then: naming(getattr(policy, then)) for then in by_name}
        rules = [
            it.model_copy(update={"tool": naming(it.tool)}) if it.then in by_name else it
            for it in policy.rules
        ]
        is_named = lists["allow"] or any(naming(it.tool) for it in rules)
        if policy.default == "deny":
            default = "deny"
        elif (policy.default, default) == ("allow", "ask") and not is_named:
            rules.append(Rule(name, reason=f'The policy does not name "{name}", so it asks.'))
        return policy.model_copy(update={"default": default, "rules": tuple(rules), **lists})
