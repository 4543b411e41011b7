"""`sayso.Agent`. LangChain is imported only when an agent is loaded."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sayso.agents.settings import AgentSettings
from sayso.errors import ConfigError, quoted

if TYPE_CHECKING:
    from sayso.agents.templates.workers import Worker


@dataclass(frozen=True, eq=False)
class Agent(AgentSettings):
    """A name, a template or your own graph, a model, tools or workers, and a policy.

    A setting that cannot work raises `ConfigError`: here, or when a `Runtime` opens and sees the tools.
    """

    workers: Sequence["Agent"] = field(default=(), kw_only=True)

    async def load(self, stack: AsyncExitStack) -> "Worker":
        """Connect the tools and check the policy against them. A `Runtime` does this when it opens."""
        workers = {each.name: await each.load(stack) for each in self.workers}
        try:
            if self.graph is not None:
                from sayso.agents.langgraph import own_graph

                return await own_graph.load(self, stack)
            from sayso.agents.templates import template_agent

            return await template_agent.load(self, workers, stack)
        except ConfigError as error:
            error.message = f"Agent {quoted(self.name)}: {error.message}"
            error.args = (error.message,)
            raise
