"""A real client in a user's graph."""

import pytest
from langchain_openai import ChatOpenAI

import sayso
from sayso.agents.models import resolve
from tests.agents.graphs.runs import resumed, started
from tests.agents.graphs.test_own_graph import agent_of, by_hand, inside_a_sync_node, prebuilt
from tests.agents.models.stand_ins import Anthropic, ChatCompletions, Gemini, LlamaCpp, serve
from tests.agents.models.test_history import PICTURE, look
from tests.agents.models.test_requests import completion, streamed
from tests.agents.models.test_tools import ship, tool
from tests.agents.templates.driving import send_tool

REPLIES = [
    completion("", '["a"]', name="send"),
    completion("", '{"to": "a"}', name="send"),
    completion("Done."),
]
SENT = [("send", {"to": "a"})]


def client(provider, **settings):
    return ChatOpenAI(model="gpt-4o", base_url=provider.url, api_key="none", max_retries=0, **settings)


@pytest.mark.parametrize(
    ("build", "streaming"), [(prebuilt, False), (prebuilt, True), (inside_a_sync_node, False)]
)
async def test_the_middleware_tells_the_model(build, streaming, provider, sqlite_db, effects):
    provider.replies += map(streamed, REPLIES) if streaming else REPLIES
    run = await started(
        agent_of(build(client(provider, streaming=streaming), [send_tool(effects)])), sqlite_db
    )
    assert (run.output, effects.all(), run.usage.replies) == ("Done.", SENT, 3)
    assert "JSON object" in provider.requests[1]["messages"][-1]["content"]


async def test_a_model_that_never_mends_its_call_fails_at_max_steps(provider, sqlite_db, effects):
    provider.replies += REPLIES[:1] * 2
    run = await started(agent_of(prebuilt(client(provider), [send_tool(effects)]), max_steps=2), sqlite_db)
    assert (run.error.code, len(provider.requests)) == ("max_steps", 2)


async def test_a_node_of_the_users_fails_with_the_cause_and_can_be_resumed(provider, sqlite_db, effects):
    provider.replies += REPLIES
    agent = agent_of(by_hand(client(provider), [send_tool(effects)]))
    run = await started(agent, sqlite_db)
    assert (run.error.code, "not a JSON object" in run.error.message) == ("model_error", True)
    run = await resumed(agent, sqlite_db, run)
    assert (run.output, effects.all(), run.usage.replies) == ("Done.", SENT, 3)


async def test_a_node_that_retries_its_model_goes_on(provider, sqlite_db, effects):
    provider.replies += REPLIES
    model = client(provider).with_retry(wait_exponential_jitter=False)
    run = await started(agent_of(by_hand(model, [send_tool(effects)])), sqlite_db)
    assert (run.output, effects.all(), run.usage.replies) == ("Done.", SENT, 3)


@pytest.mark.parametrize(
    ("build", "kind"), [(prebuilt, Anthropic), (prebuilt, Gemini), (inside_a_sync_node, LlamaCpp)]
)
async def test_the_model_gets_tools_that_it_takes_and_the_graph_their_real_names(
    build, kind, provider, sqlite_db, effects
):
    service = kind((0, {"path": "a"}), "Done.")
    agent = agent_of(build(resolve(serve(provider, service)), [tool("files/read", effects), ship]))
    run = await started(agent, sqlite_db)
    assert (run.output, effects.names(), service.refused) == ("Done.", ["files/read"], []), run.error


async def test_an_image_in_a_result_reaches_chat_completions(provider, sqlite_db):
    model = resolve(serve(provider, service := ChatCompletions((0, {}), "Done.")))
    run = await started(
        agent_of(by_hand(model.bind_tools(sayso.toolbox([look]).schemas()), [look])), sqlite_db
    )
    assert run.output == "Done." and PICTURE in str(service.taken[-1]["messages"][-1])
