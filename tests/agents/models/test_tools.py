"""Tools whose names or schemas a provider would refuse, against stand-ins that do refuse them."""

import json
from typing import Annotated, Literal

import pytest
from langchain_core.tools import StructuredTool
from pydantic import BaseModel, Field

import sayso
from sayso.agents.models import messages, roles
from sayso.agents.models.names import alias
from sayso.agents.models.schemas import adapt
from tests.agents.graphs.runs import asked, decided, started
from tests.agents.models.stand_ins import EVERY_SERVICE, ChatCompletions, Gemini, LlamaCpp, Ollama, serve

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
NAMES = ["files.read", "files_read", "files/read", "größe", "读取", "写入", "3d", "x" * 70, "x" * 71]


def tool(name, effects, schema=None):
    def run(**args):
        effects.add(name, **args)
        return "done"

    schema = schema or {"type": "object", "properties": {"path": TEXT}}
    return StructuredTool(name=name, description="A tool.", args_schema=schema, func=run)


@pytest.mark.parametrize("kind", EVERY_SERVICE)
async def test_the_model_gets_a_name_that_it_takes_and_everyone_else_the_real_one(
    kind, provider, sqlite_db, effects
):
    names = [*NAMES, alias("files.read")]
    service = kind(*((place, {"path": "a"}) for place in range(len(names))), "Done.")

    def agent(names):
        tools, policy = [tool(name, effects) for name in names], sayso.Policy(ask=["files.read"])
        return sayso.Agent("reader", model=serve(provider, service), tools=tools, policy=policy)

    run = await started(agent(names), sqlite_db)
    assert run.pauses[0].call.name == "files.read"
    run = await decided(agent(names), sqlite_db, run, sayso.Approve())
    assert (run.output, effects.names(), service.refused) == ("Done.", names, [])
    record = await asked(agent(names), sqlite_db, "messages", run.thread)
    assert [call["name"] for each in record for call in each.tool_calls] == names


def test_an_alias_is_the_same_in_every_release():
    """A paused run may hold it in text that a provider has signed."""
    assert [alias("files.read"), alias("files_read")] == ["files_read_x601e4eb6", "files_read"]


async def test_a_hand_over_goes_to_a_worker_whose_name_gemini_would_refuse(provider, sqlite_db):
    model = serve(provider, Gemini((0, {"task": "Go."}), "Below.", "Above."))
    boss = sayso.Agent("boss", template="meta", model=model, workers=[sayso.Agent("2nd-line", model=model)])
    run = await started(boss, sqlite_db)
    assert [(each.name, each.result) for each in await asked(boss, sqlite_db, "calls", run.id)] == [
        ("2nd-line", "Below.")
    ]


class Folder(BaseModel):
    name: str
    inside: list["Folder"] = []


def ship(
    speed: Literal[1, 2],
    place: tuple[float, float],
    order: Annotated[str, Field(pattern=r"A-\d+", max_length=5000)],
    boxes: int | None = None,
    anything: list | None = None,
    folder: Folder | None = None,
) -> str:
    """Ship."""
    return "shipped"


ROOTS = [
    {"anyOf": [{"properties": {"id": NUMBER}, "required": ["id"]}, {"properties": {"mail": TEXT}}]},
    {"type": "object", "properties": {"id": NUMBER}, "oneOf": [{"required": ["id"]}, {"required": ["mail"]}]},
    {
        "allOf": [{"$ref": "#/$defs/id"}, {"required": ["id"]}],
        "$defs": {"id": {"properties": {"id": NUMBER}}},
    },
    {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "type": "object",
        "properties": {
            "id": {"type": ["integer", "null"]},
            "pair": {"type": "array", "items": [TEXT, NUMBER]},
            "grid": {"type": "array", "items": {"type": "array"}},
            "$filter": TEXT,
            "$ref": TEXT,
            "kind": {"const": 3},
            "any": True,
        },
    },
]


@pytest.mark.parametrize("kind", EVERY_SERVICE)
async def test_a_schema_is_adapted_and_calls_are_still_checked_against_the_real_one(
    kind, provider, sqlite_db, effects
):
    good = {"speed": 2, "place": [1, 2], "order": "A-7", "boxes": None}
    wrong = [good | {"speed": 3}, good | {"order": "B"}, good | {"place": [1]}]
    others = [(place, {"id": 1}) for place in range(1, len(ROOTS) + 1)]
    service = kind(*((0, args) for args in (*wrong, good)), *others, "Done.")
    tools = [ship, *(tool(f"root{place}", effects, schema) for place, schema in enumerate(ROOTS))]
    agent = sayso.Agent("shipper", model=serve(provider, service), tools=tools)
    run = await started(agent, sqlite_db)
    assert (run.output, service.refused) == ("Done.", []), run.error
    statuses = [each.status for each in await asked(agent, sqlite_db, "calls", run.id)]
    assert statuses == ["error"] * len(wrong) + ["done"] * (1 + len(ROOTS))
    offered = [json.dumps(each) for each in service.tools(service.taken[0])]
    assert all(words in offered[0] for words in ("[1, 2]", "A-", "inside"))
    assert all('"id"' in each for each in offered[1:]) and "$filter" in offered[-1]


async def test_ollama_is_told_the_type_of_every_argument(provider, sqlite_db):
    service = Ollama("Done.")
    await started(sayso.Agent("shipper", model=serve(provider, service), tools=[ship]), sqlite_db)
    properties = service.tools(service.taken[0])[0]["parameters"]["properties"]
    types = [each["type"] for each in properties.values()]
    assert types == ["integer", "array", "string", "integer", "array", "object"]


async def test_the_hybrid_template_runs_on_llama_cpp(provider, sqlite_db):
    model = serve(provider, LlamaCpp((0, {"steps": ["Say so."]}), "Done."))
    assert (
        await started(sayso.Agent("planner", template="hybrid", model=model), sqlite_db)
    ).output == "Done."


def test_definitions_that_multiply_are_written_out_only_so_far():
    levels = {str(n): {"properties": {key: {"$ref": f"#/$defs/{n + 1}"} for key in "ab"}} for n in range(40)}
    assert len(json.dumps(adapt({"$ref": "#/$defs/0", "$defs": levels}, "google"))) < 200_000


async def test_a_late_step_rewrites_only_its_own_messages(provider, sqlite_db, effects, monkeypatch):
    rewritten, adapted, acceptable = [], [], messages.acceptable
    monkeypatch.setattr(messages, "acceptable", lambda *args: rewritten.append(1) or acceptable(*args))
    monkeypatch.setattr(roles, "adapt", lambda *args: adapted.append(1) or adapt(*args))
    model = serve(provider, ChatCompletions(*((0, {"path": str(n)}) for n in range(12)), "Done."))
    agent = sayso.Agent("reader", model=model, tools=[tool("files.read", effects)])
    async with sayso.Runtime([agent], db=sqlite_db) as runtime:
        run = await runtime.wait((await runtime.start("reader", "Go.", interrupt=True)).id)
        counts = []
        while run.status == "paused":
            rewritten.clear()
            await runtime.decide(run.pauses[0].id, sayso.Approve(), by="ops")
            run = await runtime.wait(run.id)
            counts.append(len(rewritten))
    assert (run.output, len(adapted), counts[-1]) == ("Done.", 1, counts[2])
