"""A reviewer allows a command, or a pattern of it, for the rest of a thread."""

import pytest

import sayso
from sayso import Approve, Policy, Rule
from sayso.testing import ScriptedModel, call

LISTING = Rule(commands="ls *", then="allow")


@pytest.fixture
def coder(effects):
    def shell(command: str) -> str:
        effects.add("shell", command=command)
        return "ok"

    def remote(command: str) -> str:
        effects.add("remote", command=command)
        return "ok"

    def coder(calls, **policy):
        model = ScriptedModel([*calls, "Done."])
        return sayso.Agent("coder", model=model, tools=[shell, remote], policy=Policy(**policy))

    return coder


async def first_pause(runtime):
    return (await runtime.wait((await runtime.start("coder", "Go")).id)).pauses[0]


ASKS = {"default": "ask", "rules": [LISTING]}


@pytest.mark.parametrize(
    ("policy", "tool", "line", "status"),
    [
        (ASKS, "shell", "npm test -- a && ls", "done"),
        (ASKS, "shell", "npm test && npm publish", "waiting"),
        (ASKS, "shell", "npm test > log", "waiting"),
        (ASKS, "shell", "npm test $(ls)", "waiting"),
        (ASKS, "remote", "npm test", "waiting"),
        ({"ask": ["shell"]}, "shell", "npm test a", "done"),
        ({"ask": ["shell"], "rules": [LISTING]}, "shell", "npm test; ls", "waiting"),
        ({"rules": [Rule(commands="npm *")]}, "shell", "make && npm test", "done"),
        ({"rules": [Rule(commands="npm *")]}, "shell", "npm test && npm publish", "waiting"),
        ({"default": "deny", "rules": [Rule(commands="npm *")]}, "shell", "npm test", "done"),
        ({"default": "deny", "rules": [Rule(commands="npm *")]}, "shell", "npm test; make", "waiting"),
        ({"default": "ask", "rules": [Rule(commands="* -x", then="deny")]}, "shell", "npm test -x", "denied"),
        (
            {"default": "ask", "rules": [Rule(commands="* -x", approvals=2)]},
            "shell",
            "npm test -x",
            "waiting",
        ),
        (
            {"default": "ask", "rules": [Rule(commands="* -x", remember=False)]},
            "shell",
            "npm test -x",
            "waiting",
        ),
        ({"default": "ask", "repeats": 2}, "shell", "npm test", "waiting"),
    ],
)
async def test_a_pattern_covers_its_commands_and_lifts_no_more_than_always_allow(
    coder, sqlite_db, effects, policy, tool, line, status
):
    agent = coder([call("shell", command="npm test"), call(tool, command=line)], **policy)
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        pause = await first_pause(runtime)
        await runtime.decide(pause.id, Approve(commands=["npm test *"]), by="ops")
        await runtime.wait(pause.run)
        assert [each.status for each in await runtime.calls(pause.run)] == ["done", status]
    assert len(effects.all()) == 1 + (status == "done")


async def test_always_allow_does_not_lift_a_rule_that_asks_every_time(coder, sqlite_db):
    lines = [call("shell", command=line) for line in ("make", "make all", "sayso approve 1")]
    agent = coder(lines, default="ask", rules=[Rule(commands="sayso *", remember=False)])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        pause = await first_pause(runtime)
        await runtime.decide(pause.id, Approve(remember=True), by="ops")
        (again,) = (await runtime.wait(pause.run)).pauses
        assert again.shown.args == {"command": "sayso approve 1"}
        assert again.reasons[0].detail["parts"][0]["patterns"] == []


async def test_the_offered_pattern_is_that_command_alone_in_that_thread_until_it_is_forgotten(coder, db):
    lines = [call("shell", command=line) for line in ("make 'a *'", 'make "a *"', "make 'a b'")]
    async with sayso.Runtime([coder(lines, **ASKS)], db=db) as runtime:
        pause = await first_pause(runtime)
        exact, _ = pause.reasons[0].detail["parts"][0]["patterns"]
        await runtime.decide(pause.id, Approve(commands=[exact]), by="ops")
        (later,) = (await runtime.wait(pause.run)).pauses
        assert later.shown.args == {"command": "make 'a b'"}
        await runtime.decide(later.id, Approve(remember=True), by="ops")
        await runtime.wait(pause.run)

        (thread,) = await runtime.threads()
        assert thread.remembered == [["coder", "shell"]]
        assert thread.to_json()["allowed_commands"] == [{"tool": ["coder", "shell"], "pattern": "make 'a *'"}]
        assert (await first_pause(runtime)).shown.args == {"command": "make 'a *'"}
        await runtime.forget(thread.id, by="ops")
        assert (await runtime.thread(thread.id)).allowed_commands == []


@pytest.mark.parametrize("pattern", ["npm tset *", "npm test; ls", "!npm *", "", "npm " + "a" * 2000])
async def test_a_pattern_that_does_not_fit_the_call_is_refused_and_the_pause_stays_open(
    coder, sqlite_db, pattern
):
    async with sayso.Runtime([coder([call("shell", command="npm test")], **ASKS)], db=sqlite_db) as runtime:
        pause = await first_pause(runtime)
        with pytest.raises(sayso.Invalid) as raised:
            await runtime.decide(pause.id, Approve(commands=[pattern]), by="ops")
        assert list(raised.value.fields) == ["commands"]
        assert (await runtime.pause(pause.id)).status == "open"


async def test_someone_who_may_decide_only_their_own_toggle_cannot_allow_a_command(coder, sqlite_db):
    async with sayso.Runtime([coder([call("shell", command="make")])], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("coder", "Go", by="me", interrupt=True)).id)
        with pytest.raises(sayso.Forbidden):
            await runtime.decide(
                run.pauses[0].id, Approve(commands=["make"]), by=sayso.Reviewer("me", toggle_only=True)
            )


CODING = """
from sayso.testing import ScriptedModel, call

model = ScriptedModel([call("shell", command=f"make {target}") for target in "ab"] + ["Built."])
def shell(command: str): ...
"""


@pytest.fixture
def coding(project):
    (project.folder / "making.py").write_text(CODING)
    project.file.write_text(
        'model = { import = "making:model" }\n[agents.coder]\ntools = ["making:shell"]\npolicy.default = "ask"'
    )
    return project


def test_the_command_line_allows_a_pattern(coding):
    (pause,) = coding("run", "coder", "Go", "--json").json["pauses"]
    done = coding("approve", pause["id"], "--allow-command", "make *")
    assert "Built." in done.out
    assert 'allowed "make *" in this thread' in " ".join(coding("inbox", pause["id"]).out.split())


def test_the_terminal_offers_the_command_and_takes_a_wider_pattern(coding):
    said = " ".join(coding.process("chat", "coder", input="Go\np\nmkae *\np\nmake *\n").out.split())
    assert "Allow for this thread: [make a]" in said
    assert '"mkae *" matches no command of this call' in said
    assert "Built." in said
