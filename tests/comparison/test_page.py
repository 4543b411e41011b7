"""The table in docs/reasons/comparison.md is the list of expected results."""

from importlib.metadata import version
from pathlib import Path

import pytest

from tests.comparison.situations import SITUATIONS
from tests.comparison.with_langchain import LangChain
from tests.comparison.with_openai_agents import OpenAIAgents
from tests.comparison.with_pydantic_ai import PydanticAI
from tests.comparison.with_sayso import Sayso

CONTENDERS = {
    "sayso": Sayso,
    "LangChain": LangChain,
    "OpenAI Agents SDK": OpenAIAgents,
    "pydantic-ai": PydanticAI,
}
PACKAGES = {
    "LangChain": "langchain",
    "LangGraph": "langgraph",
    "OpenAI Agents SDK": "openai-agents",
    "pydantic-ai": "pydantic-ai-slim",
}

PAGE = (Path(__file__).parents[2] / "docs/reasons/comparison.md").read_text()
HEADER, *ROWS = [line.strip("| ").split(" | ") for line in PAGE.splitlines() if line.startswith("| ")]
TABLE = {row: dict(zip(HEADER[1:], cells, strict=True)) for row, *cells in ROWS}


@pytest.mark.parametrize("name", CONTENDERS)
@pytest.mark.parametrize("row", SITUATIONS, ids=lambda row: SITUATIONS[row].__name__)
async def test_each_contender_does_what_the_table_says(row, name, tmp_path):
    assert await SITUATIONS[row](CONTENDERS[name], tmp_path) == TABLE[row][name]


def test_the_table_has_no_cell_without_a_test():
    assert (HEADER[1:], [row for row, *_ in ROWS]) == (list(CONTENDERS), list(SITUATIONS))


@pytest.mark.parametrize("name", PACKAGES)
def test_the_page_names_the_version_that_is_tested(name):
    assert f"{name} {version(PACKAGES[name])}" in " ".join(PAGE.split())
