import json
from concurrent.futures import ThreadPoolExecutor

from strands import Agent, tool
from strands.models import Model

from sayso import Edit, Reject
from tests.adapters.frameworks.scripts import REQUEST, shop


class Refunding(Model):
    """Asks for two refunds, one after the other, and then repeats their results."""

    update_config = get_config = structured_output = lambda self: {}

    async def stream(self, messages, *args, **settings):
        results = [
            part["toolResult"] for each in messages for part in each["content"] if "toolResult" in part
        ]
        yield {"messageStart": {"role": "assistant"}}
        if len(results) < 2:
            use = {"name": "refund", "toolUseId": f"call_{len(results)}"}
            yield {"contentBlockStart": {"start": {"toolUse": use}}}
            delta = {"toolUse": {"input": json.dumps({"order": "A-7", "amount": 500})}}
        else:
            delta = {"text": "|".join(each["content"][0]["text"] for each in results)}
        yield {"contentBlockDelta": {"delta": delta}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if len(results) < 2 else "end_turn"}}


def test_a_strands_agent_is_told_of_a_rejection_and_an_edit(local, effects):
    gate = local.gate()
    refund = tool(gate.tool(shop(effects)[0], for_model=True))

    def run():
        with gate.thread("ticket-41"):
            return str(Agent(Refunding(), tools=[refund], callback_handler=None)(REQUEST))

    with ThreadPoolExecutor() as elsewhere:
        answer = elsewhere.submit(run)
        local.decide(Reject(message="Too much."))
        local.decide(Edit(args={"order": "A-7", "amount": 50}))
        rejected, edited = answer.result().split("|")
    assert "Too much." in rejected
    assert "A reviewer changed" in edited and "Refunded 50 EUR" in edited
    assert (effects.names(), len({run.thread for run in local.ask("runs")})) == (["refund"], 1)
