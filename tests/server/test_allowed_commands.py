"""An approval over HTTP that allows a pattern of commands for the thread."""

import sayso
from sayso.testing import ScriptedModel, call
from tests.server.harness import Site


async def test_a_pattern_from_the_pause_lets_the_next_such_command_run(sqlite_db, effects):
    def shell(command: str) -> None:
        effects.add("shell", command=command)

    model = ScriptedModel([call("shell", command="npm test"), call("shell", command="npm test -u"), "Done."])
    policy = sayso.Policy(rules=[sayso.Rule(commands="npm *")])
    agent = sayso.Agent("shop", model=model, tools=[shell], policy=policy)
    async with Site.open(sayso.Runtime([agent], db=sqlite_db)) as site:
        admin = site["admin"]
        run = await admin.start("shell", {})
        _, wider = run["pauses"][0]["reasons"][0]["detail"]["parts"][0]["patterns"]
        assert (await admin.decide(run, commands=["yarn *"])).status_code == 422
        assert (await admin.decide(run, commands=[wider])).status_code == 200
        assert (await admin.settled(run))["status"] == "done"
        thread = await admin.read(f"/api/threads/{run['thread']}")
    assert thread["allowed_commands"] == [{"tool": ["shop", "shell"], "pattern": "npm test *"}]
    assert len(effects.all()) == 2
