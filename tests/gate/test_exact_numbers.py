"""A number that a person writes keeps its digits, on every way in."""

import json
from decimal import Decimal

import pytest
from langgraph.graph import START, StateGraph
from pydantic import BaseModel

import sayso
from sayso import Edit, Invalid, Respond, Runtime
from sayso.testing import ScriptedModel, call
from sayso.tools.decimals import keep_digits, read_number
from tests.server.harness import Site
from tests.shop import begin, decide, results

LARGE = "99999999999999.99"
WRITTEN = f"""{{
    "amount": {LARGE}, "lines": [{{"price": 10.50}}, {{"price": 0.10000000000000001}}],
    "fees": {{"card": {LARGE}}}, "rate": 0.1234567890123456789, "count": 12345678901234567890.0, "label": 1.50
}}"""
RECEIVED = {
    "amount": LARGE,
    "lines": ["10.50", "0.10000000000000001"],
    "fees": {"card": LARGE},
    "rate": 0.1234567890123456789,
    "count": 12345678901234567890,
}


class Line(BaseModel):
    price: Decimal | None


def shop(effects):
    def pay(
        amount: Decimal,
        lines: list[Line] = (),
        fees: dict[str, Decimal] | None = None,
        rate: float = 0,
        count: int = 0,
        label: float | str = "",
    ):
        prices, fees = [str(each.price) for each in lines], {key: str(fee) for key, fee in fees.items()}
        effects.add("pay", amount=str(amount), lines=prices, fees=fees, rate=rate, count=count)
        return label

    model = ScriptedModel([call("pay", amount=1), "Done."])
    return sayso.Agent("shop", model=model, tools=[pay], policy=sayso.Policy(ask=["pay"]))


async def post(site, path, body):
    return await site["admin"].post(
        f"/api/{path}", content=body, headers={"Content-Type": "application/json"}
    )


async def test_bare_numbers_in_an_edit_over_http_reach_the_tool_exactly(sqlite_db, effects):
    async with Site.open(Runtime([agent := shop(effects)], db=sqlite_db)) as site:
        [pause] = (await begin(site.runtime)).pauses
        previewed = (await post(site, f"pauses/{pause.id}/preview", f'{{"args": {WRITTEN}}}')).json()
        await post(site, f"pauses/{pause.id}/decision", f'{{"type": "edit", "args": {WRITTEN}}}')
        await site.runtime.wait(pause.run)
        assert (await site.runtime.pause(pause.id)).call.args == previewed["args"]
    assert effects.all() == [("pay", RECEIVED)]
    assert results(agent)[0].endswith("\n1.5")


async def test_decimals_in_an_edit_in_python_reach_the_tool_exactly(sqlite_db, effects):
    async with Runtime([shop(effects)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
        for bad in ({"amount": Decimal("sNaN")}, {"amount": 1, "count": Decimal("5.00000000000000000001")}):
            with pytest.raises(Invalid):
                await runtime.decide(pause.id, Edit(args=bad))
        await decide(runtime, pause, Edit(args=json.loads(WRITTEN, parse_float=Decimal)))
    assert effects.all() == [("pay", RECEIVED)]


async def test_a_process_without_the_tools_code_keeps_the_digits_too(sqlite_db, effects):
    async with Runtime([shop(effects)], db=sqlite_db) as runtime:
        [pause] = (await begin(runtime)).pauses
    async with Site.open(Runtime(db=sqlite_db)) as site:
        args = f'{{"amount": {LARGE}, "fees": {{"card": 0.1}}}}'
        await post(site, f"pauses/{pause.id}/decision", f'{{"type": "edit", "args": {args}}}')
    async with Runtime([shop(effects)], db=sqlite_db) as runtime:
        assert (await runtime.wait(pause.run)).status == "done"
    [(_, received)] = effects.all()
    assert (received["amount"], received["fees"]) == (LARGE, {"card": "0.1"})


async def test_a_response_and_a_context_hold_as_text_what_a_float_would_change(sqlite_db, effects):
    written, kept = f'{{"a": [{LARGE}, 1.50, 0.10000000000000001]}}', {"a": [LARGE, 1.5, 0.1]}
    async with Site.open(Runtime([shop(effects)], db=sqlite_db)) as site:
        run = (
            await post(site, "runs?wait=30", f'{{"agent": "shop", "input": "go", "context": {written}}}')
        ).json()
        path = f"pauses/{run['pauses'][0]['id']}/decision"
        assert (
            await post(site, path, '{"type": "respond", "result": 1e-9999999999999999999999}')
        ).status_code == 413
        assert (await post(site, path, f'{{"type": "respond", "result": {written}}}')).json()["call"][
            "result"
        ] == kept
        assert (await site.runtime.thread(run["thread"])).context == kept
        [pause] = (await begin(site.runtime)).pauses
        assert (await site.runtime.decide(pause.id, Respond(result=Decimal(LARGE)))).call.result == LARGE


@pytest.mark.parametrize("given", [{"price": Decimal(LARGE)}, f'{{"price": {LARGE}}}'])
async def test_an_input_reaches_a_graph_exactly(sqlite_db, given):
    seen = []
    graph = StateGraph(Line).add_node("read", lambda state: seen.append(state.price)).add_edge(START, "read")
    async with Runtime([sayso.Agent("shop", graph=graph)], db=sqlite_db) as runtime:
        await begin(runtime, given)
    assert seen == [Decimal(LARGE)]


@pytest.mark.parametrize(
    ("field", "kept"),
    [
        ({"anyOf": [{}, {"type": "null"}]}, LARGE),
        ({"$ref": "#/components/schemas/Rate"}, float(LARGE)),
        ({"$ref": "#/$defs/0"}, float(LARGE)),
    ],
    ids=["optional-any", "openapi", "references-in-circles"],
)
def test_a_schema_is_read_for_its_numbers_as_it_is_for_validation(field, kept):
    circles = {str(n): {"anyOf": [{"$ref": f"#/$defs/{each}"} for each in range(20)]} for n in range(20)}
    schema = {"properties": {"x": field}, "components": {"schemas": {"Rate": {"type": "number"}}}}
    assert keep_digits({"x": read_number(LARGE)}, schema | {"$defs": circles}) == {"x": kept}
