"""What `check`, `suggest` and the terminal do with an agent that has sensitive settings."""

from tests.cli.project import calls, project
from tests.masking.vault import KEY, leaks
from tests.policy.test_allowed_commands import CODING, coding

__all__ = ["coding", "project"]

PICKY = """
from typing import Annotated
from pydantic import AfterValidator

def known(order):
    raise ValueError(f"there is no order {order}")

def refund(order: Annotated[str, AfterValidator(known)], amount: float): ...
def write(path: str): ...
"""


def test_check_lists_the_settings_and_refuses_a_name_that_no_tool_has(project):
    project.add("sensitive = { arguments = ['order'], patterns = ['sk_\\w+'] }\n")
    project.add("[agents.bot]\nexternal = true\npolicy.sensitive.arguments = ['pasword']\n")
    own, _, external = project("check").out.partition("\nbot\n")
    assert "Masked arguments: order\n  Masked pattern: sk_\\w+\n" in own and "spelling" not in own
    assert "Masked arguments: pasword\n  Check their spelling" in external
    listed = project("check", "--json").json["agents"][0]["sensitive"]
    assert listed == [{"arguments": ["order"], "patterns": [r"sk_\w+"]}]

    project.file.write_text(project.file.read_text().replace("'order'", "'ordre'"))
    refused = project("check")
    assert refused.status and 'no tool has an argument "ordre". Did you mean "order"?' in refused.err


def test_a_warning_of_check_masks_an_argument_that_the_tool_quotes(project):
    project.add("sensitive.arguments = ['order']\n")
    project.pause(calls(("refund", {"order": KEY, "amount": 5})))
    (project.folder / "picky.py").write_text(PICKY)
    project.file.write_text(project.file.read_text().replace('"shop:tools"', '"picky:refund", "picky:write"'))
    checked = project("check", "--json")
    assert "there is no order [masked:" in checked.json["warnings"][0]["message"]
    assert not leaks(checked.out + checked.err + project("check").err)


def test_suggest_neither_quotes_a_masked_amount_nor_stops_asking_whatever_the_amount(project):
    project.add("sensitive.arguments = ['amount', 'path']\n")
    for amount in (4815, 1623):
        project("approve", project.pause(calls(("refund", {"order": "A", "amount": amount})))["id"])
    assert project("suggest", "--min-decisions", "2", "--json").json["items"] == []


def test_the_terminal_allows_a_command_with_a_mask_and_asks_again_after_a_slip(coding):
    (coding.folder / "making.py").write_text(CODING.replace("{target}", KEY))
    coding.add("\npolicy.sensitive.patterns = ['sk_live_\\w+']\n")
    said = " ".join(coding.process("chat", "coder", input="Go\np\nmkae *\np\n\n").out.split())
    assert "Allow for this thread: [make '[masked:" in said and not leaks(said)
    assert '"mkae *" matches no command of this call' in said
    assert "Built." in said
