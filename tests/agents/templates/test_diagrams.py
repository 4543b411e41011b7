"""Keeps the manual's diagrams true to the graphs. Run it as a module to redraw them."""

import re
from pathlib import Path

from sayso.agents.settings import TEMPLATES
from sayso.agents.templates.graphs import wired

PAGE = Path(__file__).parents[3] / "docs" / "guides" / "templates.md"
ENDS = {"__start__": "task([task])", "__end__": "done([answer])"}


def diagram(template):
    lines = ["```mermaid", "flowchart LR"]
    graph = wired(template).graph.get_graph()
    for source, target, label, _ in sorted(
        graph.edges, key=lambda edge: list(graph.nodes).index(edge.source)
    ):
        arrow = f"-- {label} -->" if label else "-->"
        lines.append(f"    {ENDS.get(source, source)} {arrow} {ENDS.get(target, target)}")
    return "\n".join([*lines, "```"])


def redrawn(page):
    for template in TEMPLATES:
        section = rf"(### {template}\n[^#]*?)```mermaid.*?```"
        page, found = re.subn(section, rf"\1{diagram(template)}", page, flags=re.DOTALL)
        assert found == 1, template
    return page


def test_the_manual_shows_each_graph_as_it_is():
    page = PAGE.read_text(encoding="utf-8")
    assert page == redrawn(page)


if __name__ == "__main__":
    PAGE.write_text(redrawn(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
