"""A person at a real pseudo-terminal."""

import sys

from tests.cli.project import REFUND, calls, ended

CLEAR = "\x15"


def press(child, key):
    child.expect(r"\[c\].*\[[ab]\]")
    child.send(key)


def test_one_key_each_continues_edits_rejects_responds_and_aborts(project, effects):
    child = project.terminal("chat", "support")

    def propose(key):
        child.expect("you>.*\x1b\\[\\?25h")
        child.sendline(REFUND)
        press(child, key)

    propose("C")
    child.expect_exact("Results: refunded 20")

    propose("e")
    child.expect("order: .*007")
    child.sendline()
    child.expect("amount: .*20")
    child.sendline(CLEAR + "lots")
    child.expect("Invalid arguments.*edit again")
    child.send("e")
    child.expect("order: ")
    child.sendline()
    child.expect("amount: .*lots")
    child.sendline(CLEAR + "5")
    child.expect("amount: 20(.0)? → 5")
    assert len(effects.all()) == 1
    press(child, "c")
    child.expect("Results: .*refunded 5")

    propose("r")
    child.expect("Tell the agent why")
    child.sendline("Not today")
    child.expect("Reason: Not today")

    propose("s")
    child.expect("Result:")
    child.sendline("paid by hand")
    child.expect("Results: .*paid by hand")

    propose("a")
    child.expect("was aborted by ops.*you>")
    child.sendline("exit")
    assert ended(child) == 0
    assert [args["amount"] for _, args in effects.all()] == [20, 5]


def test_keys_typed_before_the_card_or_pasted_decide_nothing_and_ctrl_c_leaves_it_open(project, effects):
    child = project.terminal("run", "support", calls(("slow", {})), "--interrupt-on", "slow")
    child.send("c")
    press(child, "cancel that")
    child.sendintr()
    child.expect("sayso approve")
    assert ended(child) == 3
    assert effects.all() == []
    assert len(project("inbox", "--json").json["items"]) == 1


def test_a_long_value_is_edited_in_the_editor_and_its_diff_shown(project, effects):
    pause = project.pause(calls(("write", {"path": "notes", "text": "one\ntwo\nthree"})))
    editor = project.folder / "editor.py"
    editor.write_text(
        "import pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n"
        "file.write_text(file.read_text().replace('two', '2') + '\\n')"
    )
    child = project.terminal("resume", pause["run"], VISUAL=f"{sys.executable} {editor}")
    press(child, "e")
    child.expect("path: .*notes")
    child.sendline()
    child.expect("open in")
    child.send("e")
    child.expect(r"-two.*\n.*\+2")
    press(child, "c")
    assert ended(child) == 0
    assert effects.all() == [("write", {"path": "notes", "text": "one\n2\nthree"})]


def test_an_editor_that_fails_is_named_and_the_value_can_still_be_kept(project, effects):
    pause = project.pause(calls(("write", {"path": "notes", "text": "one\ntwo"})))
    child = project.terminal("resume", pause["run"], VISUAL=str(editor := project.folder / "editor"))
    press(child, "e")
    child.expect("path: .*notes")
    child.sendline(".txt")
    for script, cause in [
        (None, "No such file"),
        ('echo half > "$1"; exit 3', "status 3"),
        ("printf '\\377' > \"$1\"", "utf-8"),
    ]:
        if script:
            editor.write_text(f"#!/bin/sh\n{script}\n")
            editor.chmod(0o755)
        child.expect("open in")
        child.send("e")
        child.expect(f"The editor failed: .*{cause}")
    child.expect("open in")
    child.send("k")
    press(child, "c")
    assert ended(child) == 0
    assert effects.all() == [("write", {"path": "notes.txt", "text": "one\ntwo"})]


def test_a_prompt_is_withdrawn_when_someone_else_decides(project, effects):
    child = project.terminal("run", "support", REFUND)
    child.expect("always allow")
    [pause] = project("inbox", "--json").json["items"]
    project("reject", pause["id"], "--by", "finance-1")
    child.expect("Meanwhile, finance-1 rejected")
    assert (ended(child), effects.all()) == (0, [])


def test_the_rest_of_a_withdrawn_message_does_not_decide_the_next_card(project, effects):
    refunds = [("refund", {"order": order, "amount": 20}) for order in ("007", "008")]
    child = project.terminal("run", "support", calls(*refunds))
    press(child, "r")
    child.expect("Tell the agent why")
    child.send("Duplicate. Just ")
    project("reject", project("inbox", "--json").json["items"][0]["id"], "--by", "finance-1")
    child.expect('(?s)order="008".*╰─')
    child.expect(r"Press Enter|\[c\]")
    child.send("c")
    child.expect("c")
    child.sendline("onfirmed that it was paid")
    press(child, "a")
    assert (ended(child), effects.all()) == (4, [])


def test_resume_asks_about_a_run_whose_agent_is_in_another_process(project, effects):
    pause = project.pause()
    project.file.write_text("")
    child = project.terminal("resume", pause["run"])
    press(child, "c")
    child.expect("left for a process that has its agent")
    assert (ended(child), effects.all()) == (5, [])
    assert project("inbox", pause["id"], "--json").json["status"] == "decided"


def test_sayso_run_asks_at_the_terminal(project, effects):
    script = f"""
import sayso, shop
agent = sayso.Agent("support", model=shop.model, tools=shop.tools)
print("Got", sayso.run(agent, {REFUND!r}, interrupt=True).output)
"""
    child = project.terminal("-c", script, command=[sys.executable])
    press(child, "c")
    child.expect("Got Results: refunded 20")
    assert (ended(child), effects.names()) == (0, ["refund"])
