"""Conversations that a provider would refuse as they are stored."""

import json

import pytest
from langchain_core.messages import HumanMessage, ToolMessage

import sayso
from sayso.agents.models import resolve
from sayso.agents.models.history import History
from sayso.agents.models.roles import BoundModel
from sayso.records import ToolInfo
from tests.agents.graphs.runs import asked, decided, started
from tests.agents.models.stand_ins import (
    EVERY_SERVICE,
    Anthropic,
    ChatCompletions,
    Gemini,
    LlamaCpp,
    Responses,
    serve,
)
from tests.agents.models.test_requests import completion

PICTURE = "iVBORw0KGgoAAAANSUhEUg=="


def read(page: int, size: int = 3000) -> str:
    """Read a page."""
    return f"Page {page}: {'word ' * (size // 5)}The end of {page}."


def look() -> dict:
    """Take a picture."""
    return {"content": [{"type": "image", "data": PICTURE, "mimeType": "image/png"}]}


async def test_images_follow_all_the_results_of_a_reply_on_chat_completions(provider, sqlite_db):
    calls = completion("", "{}", "{}", name="look")
    calls["response"]["choices"][0]["message"]["tool_calls"][1]["id"] = "other"
    provider.replies.append(calls)
    service = ChatCompletions("Done.")
    run = await started(sayso.Agent("looker", model=serve(provider, service), tools=[look]), sqlite_db)
    assert (run.output, service.refused, json.dumps(service.taken).count(PICTURE)) == ("Done.", [], 2)


async def test_a_model_that_takes_no_images_is_told_that_there_was_one(provider, sqlite_db):
    service = LlamaCpp((0, {}), (1, {"page": 1}), "Done.")
    run = await started(sayso.Agent("looker", model=serve(provider, service), tools=[look, read]), sqlite_db)
    assert (run.output, len(service.refused)) == ("Done.", 1)
    assert "An image was left out" in json.dumps(service.taken[-1])


@pytest.mark.parametrize(
    "content", ["", " ", [], [{"type": "image", "base64": PICTURE, "mime_type": "image/png"}]]
)
async def test_anthropic_gets_an_error_that_is_empty_or_an_image_in_a_form_that_it_takes(content, provider):
    service = Anthropic((0, {}), "Done.")
    model = BoundModel(resolve(serve(provider, service)), [ToolInfo(name="look")])
    messages = [HumanMessage("Go.")]
    messages.append(await model.runnable.ainvoke(messages))
    history = History()
    history.update(model, [*messages, ToolMessage(content, tool_call_id="call_1", status="error")])
    assert (await model.runnable.ainvoke(history.to_send())).text == "Done."
    assert '"is_error": true' in (sent := json.dumps(service.taken[-1]))
    assert (PICTURE in sent) == (PICTURE in str(content))


@pytest.mark.parametrize("kind", [Responses, Anthropic, Gemini])
async def test_a_thread_goes_on_after_a_reply_that_was_only_reasoning(kind, provider, sqlite_db):
    agent = sayso.Agent("thinker", model=serve(provider, service := kind("", "Hello.")))
    first = await started(agent, sqlite_db)
    assert ((await started(agent, sqlite_db, thread=first.thread)).output, service.refused) == ("Hello.", [])


async def test_a_thread_goes_on_with_another_provider(provider, sqlite_db):
    def agent(service):
        return sayso.Agent("reader", model=serve(provider, service), tools=[read])

    first = await started(agent(Responses((0, {"page": 1}), "One.")), sqlite_db)
    run = await started(agent(service := Anthropic("Two.")), sqlite_db, thread=first.thread)
    assert run.output == "Two." and "rs_1" not in json.dumps(service.taken)


@pytest.mark.parametrize("thinking", [None, {"type": "adaptive"}, {"type": "enabled", "budget_tokens": 1024}])
@pytest.mark.parametrize(
    "change", [{"prompt": "Be brief."}, {"tools": [read, look]}], ids=["prompt", "tools"]
)
async def test_a_paused_claude_run_goes_on_after_a_deploy(change, thinking, provider, sqlite_db):
    service = Anthropic((0, {"page": 1}), (0, {"page": 2}), "Done.")
    name = {"name": "anthropic:claude-sonnet-4-6"} if thinking else {}
    before = {"model": serve(provider, service, thinking=thinking, **name), "tools": [read]}
    run = await started(sayso.Agent("reader", **before), sqlite_db, interrupt=True)
    for _ in range(2):
        run = await decided(sayso.Agent("reader", **before | change), sqlite_db, run, sayso.Approve())
    assert (run.output, len(service.refused)) == ("Done.", 1), run.error


@pytest.mark.parametrize(
    ("settings", "mark"),
    [
        ({}, {"type": "ephemeral"}),
        ({"cache_control": {"type": "ephemeral", "ttl": "1h"}}, {"type": "ephemeral", "ttl": "1h"}),
        ({"cache_control": False}, None),
    ],
)
async def test_requests_to_anthropic_ask_for_caching(settings, mark, provider, sqlite_db):
    model = serve(provider, service := Anthropic((0, {"page": 1}), "Done."), model_kwargs=settings)
    await started(sayso.Agent("reader", model=model, tools=[read]), sqlite_db)
    assert [each.get("cache_control") for each in service.taken] == [mark, mark]


@pytest.mark.parametrize("kind", EVERY_SERVICE)
async def test_old_results_are_trimmed_in_the_request_and_the_record_stays_whole(kind, provider, sqlite_db):
    service = kind(*((0, {"page": page}) for page in range(7)), "Done.", "Again.", context=20_000)
    agent = sayso.Agent("reader", model=serve(provider, service), tools=[read])
    run = await started(agent, sqlite_db)
    assert run.output == "Done.", run.error
    last = json.dumps(service.taken[-1])
    assert all(f"Page {page}:" in last for page in range(7)) and "The end of 6." in last
    assert "Trimmed to fit" in last and "The end of 0." not in last
    messages = await asked(agent, sqlite_db, "messages", run.thread)
    assert [each.content for each in messages if each.role == "tool"] == [read(page) for page in range(7)]
    assert any("trimmed" in each.detail for each in messages)

    service.refused.clear()  # another Runtime knows what was trimmed, without being refused first
    assert ((await started(agent, sqlite_db, thread=run.thread)).output, service.refused) == ("Again.", [])


async def test_one_result_that_is_larger_than_the_context_is_cut_and_still_tells_of_the_edit(
    provider, sqlite_db
):
    service = LlamaCpp((0, {"page": 1}), "Done.", context=10_000)
    agent = sayso.Agent("reader", model=serve(provider, service), tools=[read])
    run = await started(agent, sqlite_db, interrupt=True)
    run = await decided(agent, sqlite_db, run, sayso.Edit(args={"page": 2, "size": 200_000}))
    told = service.taken[-1]["messages"][-1]["content"]
    assert run.output == "Done." and "A reviewer changed" in told and 3000 < len(told) < 10_000


async def test_when_trimming_is_not_enough_the_oldest_calls_go_with_their_results(provider, sqlite_db):
    service = Anthropic(*((0, {"page": page, "size": 0}) for page in range(30)), "Done.", context=6_000)
    run = await started(
        sayso.Agent("reader", model=serve(provider, service), tools=[read]), sqlite_db, "Read on."
    )
    assert run.output == "Done.", run.error
    opening = service.taken[-1]["messages"][0]["content"]
    assert "earlier messages were left out" in opening and opening.endswith("Read on.")


async def test_a_critics_summary_is_trimmed_too(provider, sqlite_db):
    script = (0, {"page": 1}), (0, {"page": 2}), (0, {"page": 3}), "Done.", '{"score": 1}'
    model = serve(provider, service := ChatCompletions(*script, context=8_000))
    run = await started(sayso.Agent("reader", template="react-critic", model=model, tools=[read]), sqlite_db)
    assert run.output == "Done." and "Trimmed to fit" in json.dumps(service.taken[-1])


async def test_an_input_that_cannot_fit_fails_with_the_way_out_and_the_thread_goes_on(provider, sqlite_db):
    agent = sayso.Agent("reader", model=serve(provider, ChatCompletions("Hello.", context=5_000)))
    run = await started(agent, sqlite_db, "word " * 2000)
    assert "Shorten the input" in run.error.message and len(provider.requests) == 1
    assert (await started(agent, sqlite_db, "Hi.", thread=run.thread)).output == "Hello."


async def test_a_reply_that_ran_out_of_context_is_asked_for_again_with_less(provider, sqlite_db):
    full = completion("The ans", finish="length")
    full["response"]["system_fingerprint"] = "b9000-abcdef0"
    provider.replies += [completion("", '{"page": 1}', name="read"), full]
    run = await started(
        sayso.Agent("reader", model=serve(provider, LlamaCpp("Done.")), tools=[read]), sqlite_db
    )
    assert (run.output, run.usage.replies) == ("Done.", 3)
    assert "Trimmed to fit" in provider.requests[-1]["messages"][-1]["content"]


async def test_an_input_that_could_not_fit_does_not_cost_the_thread_its_history(provider, sqlite_db):
    service = ChatCompletions("Noted.", "Hello.", context=5_000)
    async with sayso.Runtime(
        [sayso.Agent("reader", model=serve(provider, service))], db=sqlite_db
    ) as runtime:
        thread = None
        for text in ("I am Ada.", "word " * 2000, "Hi."):
            thread = (await runtime.wait((await runtime.start("reader", text, thread=thread)).id)).thread
    assert [each["content"][:9] for each in service.taken[-1]["messages"][1:3]] == ["I am Ada.", "Noted."]
