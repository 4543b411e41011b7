"""The manual's loop over a provider's SDK, against a stand-in for the provider."""

import json
from concurrent.futures import ThreadPoolExecutor

import openai

from sayso import Edit, Reject
from tests.adapters.frameworks.scripts import REQUEST, manual, shop
from tests.agents.models.conftest import provider  # noqa: F401


def completion(**message):
    return {"response": {"choices": [{"index": 0, "message": {"role": "assistant", **message}}]}}


def test_the_model_is_told_of_a_rejection_and_an_edit(local, effects, provider):  # noqa: F811
    function = {"name": "refund", "arguments": json.dumps({"order": "A-7", "amount": 500})}
    refund = completion(tool_calls=[{"id": "call_0", "type": "function", "function": function}])
    provider.replies += [refund, refund, completion(content="Done.")]
    exec(manual("")[-1], names := {"gate": local.gate(), "refund": shop(effects)[0]})
    with openai.OpenAI(base_url=provider.url, api_key="none") as client, ThreadPoolExecutor() as elsewhere:
        answer = elsewhere.submit(names["answer"], client, "ticket-41", REQUEST)
        local.decide(Reject(message="Too much."))
        local.decide(Edit(args={"order": "A-7", "amount": 50}))
        assert answer.result() == "Done."
    rejected, edited = [
        each["content"] for each in provider.requests[-1]["messages"] if each["role"] == "tool"
    ]
    assert "Too much." in rejected
    assert "A reviewer changed" in edited and "Refunded 50 EUR" in edited
    assert effects.names() == ["refund"]
