"""Builds an external agent from its `[agents.NAME]` table. This imports nothing of LangChain."""

from sayso.config.policies import read_policy
from sayso.config.schema import AgentTable, ExternalAgentTable
from sayso.config.section import Section
from sayso.gate.external_agent import ExternalAgent


def is_external(section: Section) -> bool:
    return isinstance(section.written, dict) and section.written.get("external") is True


def read_external(name: str, section: Section) -> ExternalAgent:
    for key in section.written:
        if key in AgentTable.model_fields and key not in ExternalAgentTable.model_fields:
            raise section[key].error(
                "has no effect on an external agent, which its callers run. Leave it out."
            )
    settings = section.read(ExternalAgentTable).model_dump(exclude_unset=True, exclude={"external"})
    settings["policy"] = read_policy(section["policy"])
    with section.naming_errors():
        return ExternalAgent(name, **settings)
