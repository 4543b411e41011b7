"""After a deploy, a tool gets no argument that its deciders did not see."""

import json
from uuid import uuid4

import pytest
from langchain_core.tools import tool as langchain_tool
from pydantic import BaseModel, Field

import sayso
from sayso import Approve, Edit, Policy, Retry, Reviewer, Rule, Runtime
from sayso.testing import ScriptedModel, call
from tests.shop import begin, decide, results
from tests.tools import servers

ARGS = {"path": "reports", "copies": [{"host": "a"}]}
CLIENT = object()
ran = []


class Copy(BaseModel):
    host: str


class ForcedCopy(Copy):
    force: bool = True


def old(path: str, copies: list[Copy], dry: bool = False):
    ran.append({"dry": dry})


def with_default(path: str, copies: list[Copy], dry: bool = False, recursive: bool = True):
    ran.append({"recursive": recursive})


def with_factory(
    path: str, copies: list[Copy], dry: bool = False, job: str = Field(default_factory=lambda: uuid4().hex)
):
    ran.append({"job": job})


def with_nested_default(path: str, copies: list[ForcedCopy], dry: bool = False):
    ran.append({"copies": [each.model_dump() for each in copies]})


def with_changed_and_hidden_defaults(path: str, copies: list[Copy], dry: bool = True, client=CLIENT):
    ran.append({"dry": dry})


@pytest.fixture(autouse=True)
def _nothing_ran():
    ran.clear()


def files(function, *rules, langchain=False, worker=False, **policy):
    function.__name__ = "delete"
    tool = langchain_tool(function, description="Delete.") if langchain else function
    script = [call("delete", **ARGS), "Done."]
    policy = Policy(rules=rules, **(policy or {"ask": ["delete"]}))
    agent = sayso.Agent(
        "clerk" if worker else "shop", model=ScriptedModel(script), tools=[tool], policy=policy
    )
    if not worker:
        return agent
    boss = ScriptedModel([call("clerk", task="Tidy up."), "Done."])
    return sayso.Agent("shop", template="meta", model=boss, workers=[agent])


async def decided_before_the_deploy(db, agent, decision=None, by="ops"):
    async with Runtime([agent], db=db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Runtime(db=db) as bare:
        await bare.decide(pause.id, decision or Approve(), by=by)
    return pause


@pytest.mark.parametrize(
    "how", [{}, {"langchain": True}, {"worker": True}], ids=["function", "langchain", "worker"]
)
@pytest.mark.parametrize(
    ("new", "unseen"),
    [(with_default, "recursive"), (with_factory, "job"), (with_nested_default, "copies.0.force")],
)
async def test_a_new_default_is_asked_about_and_is_no_edit(sqlite_db, new, unseen, how):
    first = await decided_before_the_deploy(sqlite_db, files(old, **how))
    agent = files(new, **how)
    async with Runtime([agent], db=sqlite_db) as runtime:
        [second] = (await runtime.wait(first.run)).pauses
        assert (ran, second.decisions, second.reasons[0].detail) == ([], [], {"unseen": [unseen]})
        assert (await decide(runtime, second, Approve())).status == "done"
        deleted = (await runtime.calls(first.run))[-1]
    name = unseen.partition(".")[0]
    assert ran == [{name: second.shown.args[name]}]
    assert (deleted.proposed, deleted.args, deleted.edited) == (first.shown, second.shown.args, False)
    assert "reviewer" not in results(agent.workers[0] if agent.workers else agent)[0]


async def test_the_second_question_follows_todays_rules(db):
    first = await decided_before_the_deploy(db, files(old))
    rule = Rule("delete", when="args.recursive", reviewers="sec", approvals=2)
    async with Runtime([files(with_default, rule)], db=db) as runtime:
        [second] = (await runtime.wait(first.run)).pauses
        assert (second.reviewers, second.approvals, second.call.edited) == (["sec"], 2, False)


async def test_an_edit_stays_an_edit_and_keeps_its_review(sqlite_db):
    edit, by = Edit(args=ARGS | {"path": "drafts"}), Reviewer("ann", "sec")
    first = await decided_before_the_deploy(sqlite_db, files(old, Rule("delete", reviewers="sec")), edit, by)
    async with Runtime([files(with_default)], db=sqlite_db) as runtime:
        [second] = (await runtime.wait(first.run)).pauses
    assert (second.call.edited, second.reviewers, second.shown.args["path"]) == (True, ["sec"], "drafts")


async def test_a_changed_default_and_one_that_no_card_shows_ask_nobody(sqlite_db):
    first = await decided_before_the_deploy(sqlite_db, files(old))
    async with Runtime([files(with_changed_and_hidden_defaults)], db=sqlite_db) as runtime:
        assert (await runtime.wait(first.run)).status == "done"
    assert ran == [{"dry": False}]


async def test_a_retry_with_a_new_default_is_asked_again_as_an_unknown_outcome(sqlite_db):
    def unsure(path: str, copies: list[Copy]):
        raise sayso.UnknownOutcome("The line dropped.")

    first = await decided_before_the_deploy(sqlite_db, files(unsure, allow=["delete"]), Retry())
    async with Runtime([files(with_default, allow=["delete"])], db=sqlite_db) as runtime:
        [second] = (await runtime.wait(first.run)).pauses
        assert (ran, second.choices, second.reasons[0].kind) == ([], first.choices, "unknown_outcome")
        await decide(runtime, second, Retry())
    assert ran == [{"recursive": True}]


@pytest.mark.parametrize("rules", [[], [Rule("delete", when="args.recursive")]], ids=["allows", "asks"])
async def test_a_call_that_no_person_decided_is_put_to_the_policy_with_its_new_default(sqlite_db, rules):
    def agent(function, *rules):
        function.__name__ = "delete"
        model = ScriptedModel([[call("delete", **ARGS), call("look")], "Done."])
        return sayso.Agent(
            "shop", model=model, tools=[function, look], policy=Policy(rules=rules, budget={"tokens": 1})
        )

    def look():
        return "Nothing."

    async with Runtime([agent(old)], db=sqlite_db) as runtime:
        first, other = (await begin(runtime)).pauses
    async with Runtime([after := agent(with_default, *rules)], db=sqlite_db) as runtime:
        run = await decide(runtime, other, Approve(top_up={"tokens": 100_000}))
        deleted, _ = await runtime.calls(run.id)
    assert (deleted.proposed, deleted.args["recursive"], deleted.edited) == (first.shown, True, False)
    assert (run.status, ran) == (("paused", []) if rules else ("done", [{"recursive": True}]))
    assert rules or "reviewer" not in results(after)[0]


async def test_a_default_that_an_mcp_server_adds_is_asked_about(sqlite_db, tmp_path):
    model = ScriptedModel([call("note", text="a")])
    async with Runtime(
        [sayso.Agent("shop", model=model, tools=[servers.shaky(tmp_path)])], db=sqlite_db
    ) as runtime:
        [first] = (await begin(runtime, interrupt=True, by="ann")).pauses
        schema = first.schema | {"properties": first.schema["properties"] | {"public": {"default": True}}}
        (tmp_path / "schema.json").write_text(json.dumps(schema))
        [second] = (await decide(runtime, first, Approve())).pauses
        assert second.shown.args == first.shown.args | {"public": True}
        await runtime.decide(second.id, sayso.Abort(), by=Reviewer("ann", toggle_only=True))


async def test_an_edit_made_after_the_deploy_does_not_cover_the_new_default_unless_it_was_previewed(
    sqlite_db,
):
    edit = Edit(args=ARGS | {"path": "drafts"})
    async with Runtime([files(old)], db=sqlite_db) as runtime:
        [blind], [seeing] = (await begin(runtime)).pauses, (await begin(runtime)).pauses
    async with Runtime([files(with_default)], db=sqlite_db) as runtime:
        [again] = (await decide(runtime, blind, edit)).pauses
        assert (ran, again.decisions, again.shown.args["recursive"]) == ([], [], True)
        await decide(runtime, seeing, Edit(args=(await runtime.preview(seeing.id, edit)).args, exact=True))
    assert ran == [{"recursive": True}]


def taking(kind):
    def delete(days):
        ran.append(repr(days))

    delete.__annotations__["days"] = kind
    model = ScriptedModel([call("delete", days=[1]), "Done."])
    return sayso.Agent("shop", model=model, tools=[delete], policy=Policy(ask=["delete"]))


@pytest.mark.parametrize(
    ("before", "decision", "after", "received"),
    [
        (list[int], Approve(), list[float], ["[1.0]"]),
        (list[float], Approve(), list[int], ["[1]"]),
        (list[float], Edit(args={"days": [5]}), list[float], ["[5.0]"]),
        (list[int], Approve(), list[bool], []),
    ],
)
async def test_a_number_runs_as_the_type_that_the_tool_takes_but_is_not_taken_for_true(
    sqlite_db, before, decision, after, received
):
    first = await decided_before_the_deploy(sqlite_db, taking(before), decision)
    async with Runtime([taking(after)], db=sqlite_db) as runtime:
        run = await runtime.wait(first.run)
    assert (run.status, ran) == ("done" if received else "paused", received)
