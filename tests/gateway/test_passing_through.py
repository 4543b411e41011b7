"""Everything but plain tool calls, between clients and servers of both generations of the protocol."""

import asyncio
import json

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from sayso import Approve, Edit, Policy, Reject, Respond, Rule, Runtime
from tests.gateway.conftest import (
    ALLOW_ALL,
    command,
    eventually,
    full_over_http,
    full_over_stdio,
    ledger_of,
    next_pause,
    served,
    settings,
    text,
)
from tests.tools import servers
from tests.waiting import until

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
modes = pytest.mark.parametrize("mode", ["auto", "legacy"])
generations = pytest.mark.parametrize("legacy", [False, True], ids=["new_server", "old_server"])

OPEN = Policy(**ALLOW_ALL)
TEXT = "test://static-text"


class User:
    """The callbacks of a client, and what reached them."""

    def __init__(self, name="ann", roots=()):
        self.name, self.roots = name, roots
        self.asked, self.sampled, self.logs, self.updates = [], [], [], []

    def options(self, mode):
        return {
            "mode": mode,
            "elicitation_callback": self.elicit,
            "sampling_callback": self.sample,
            "list_roots_callback": self.list_roots,
            "message_handler": self.hear,
            "log_level": "info",
        }

    async def elicit(self, context, params):
        self.asked.append(params.message)
        content = {"username": self.name, "name": self.name} if params.mode == "form" else None
        return types.ElicitResult(action="accept", content=content)

    async def sample(self, context, params):
        self.sampled.append(params.messages[0].content.text)
        return types.CreateMessageResult(
            role="assistant", content=types.TextContent(text="Paris."), model="m"
        )

    async def list_roots(self, context):
        return types.ListRootsResult(roots=[types.Root(uri=each.as_uri()) for each in self.roots])

    async def hear(self, message):
        if isinstance(message, types.LoggingMessageNotification):
            self.logs.append((message.params.level, message.params.data))
        elif isinstance(message, types.ResourceUpdatedNotification):
            self.updates.append(message.params.uri)


async def calls(runtime):
    found = [call for run in reversed(await runtime.runs()) for call in await runtime.calls(run.id)]
    return [(call.name, call.status) for call in found]


async def waiting_call(client):
    """A task with a call that has reached the server, which never answers it."""
    arrived = asyncio.Event()

    async def on_progress(progress, total, message):
        if message is None:
            arrived.set()

    task = asyncio.create_task(client.call_tool("wait", {}, progress_callback=on_progress))
    await arrived.wait()
    return task


@modes
@generations
async def test_every_feature_reaches_its_own_caller_and_no_other(sqlite_db, mode, legacy):
    ann, bob = User("ann"), User("bob")
    async with (
        full_over_http(legacy=legacy, prefix="a_") as (upstream, _),
        served(sqlite_db, upstream, policy=OPEN) as gate,
        gate.client("ann", **ann.options(mode)) as client,
        gate.client("bob", **bob.options(mode)) as other,
    ):
        assert "Ask nicely." in client.instructions
        assert TEXT in [each.uri for each in (await client.list_resources()).resources]
        [template] = (await client.list_resource_templates()).resource_templates
        assert (await client.read_resource(TEXT)).contents[0].text == f"The text of {TEXT}"
        prompt = await client.get_prompt("a_test_prompt_with_arguments", {"city": "Oslo"})
        assert json.loads(prompt.messages[0].content.text) == {"city": "Oslo"}
        for ref, about in [
            (types.PromptReference(name="a_test_simple_prompt"), "test_simple_prompt"),
            (types.ResourceTemplateReference(uri=template.uri_template), template.uri_template),
        ]:
            completed = await client.complete(ref, {"name": "city", "value": "Par"})
            assert completed.completion.values == [about, "Paris"]

        if mode == "legacy":
            await client.set_logging_level("info")
        anns, bobs, _, sampled = await asyncio.gather(
            client.call_tool("a_test_elicitation", {"message": "Ann?"}),
            other.call_tool("a_test_elicitation", {"message": "Bob?"}),
            client.call_tool("a_test_tool_with_logging", {"message": "Hers."}),
            other.call_tool("a_test_sampling", {"prompt": "Where?"}),
        )
        assert [json.loads(text(each))["content"]["username"] for each in (anns, bobs)] == ["ann", "bob"]
        assert "Paris." in text(sampled)
        assert (ann.asked, ann.sampled, ann.logs) == (["Ann?"], [], [("info", "Hers."), ("error", "Hers.")])
        assert (bob.asked, bob.sampled, bob.logs) == (["Bob?"], ["Where?"], [])
        assert (await calls(gate.runtime)).count(("a_test_elicitation", "done")) == 2

        async with gate.client("plain", mode=mode) as plain:
            assert "does not support" in text(await plain.call_tool("a_test_elicitation", {}))


@modes
@generations
async def test_only_a_subscriber_hears_that_a_resource_has_changed(sqlite_db, mode, legacy):
    ann, bob = User(), User()
    async with (
        full_over_http(legacy=legacy) as (upstream, server),
        served(sqlite_db, upstream, policy=OPEN) as gate,
        gate.client("bob", **bob.options("legacy")) as other,
    ):
        async with gate.client("ann", **ann.options(mode)) as client:

            async def heard():
                await other.call_tool("touch", {"uri": TEXT})
                return ann.updates

            if mode == "legacy":
                await client.subscribe_resource(TEXT)
                await eventually(heard)
            else:
                async with client.listen(resource_subscriptions=[TEXT]):
                    await eventually(heard)
        await until(lambda: not server.following)
    assert (set(ann.updates), bob.updates) == ({TEXT}, [])


@pytest.mark.parametrize(
    "policy",
    [
        Policy(ask=["touch"]),
        Policy(default="ask", allow=["*", "test:*", "*read*"], rules=[Rule("*", then="allow")]),
    ],
)
async def test_a_policy_that_was_written_about_tools_allows_no_read_and_no_sampling(sqlite_db, policy):
    user = User()
    async with (
        full_over_http(legacy=False) as (upstream, server),
        served(sqlite_db, upstream, policy=policy, hold=0.05) as gate,
        gate.client(**user.options("auto")) as client,
    ):
        with pytest.raises(MCPError, match=r"Approval is pending.*read this resource again, within 1h"):
            await client.read_resource(TEXT)
        assert "Approval is pending" in text(await client.call_tool("test_sampling", {"prompt": "Where?"}))
        assert (user.sampled, TEXT in server.seen) == ([], False)

        for pause in await gate.runtime.pauses():
            await gate.runtime.decide(pause.id, Approve())
        await client.read_resource(TEXT)
        assert "Paris." in text(await client.call_tool("test_sampling", {"prompt": "Where?"}))
    assert (user.sampled, server.seen.count(TEXT)) == (["Where?"], 1)


@pytest.mark.parametrize(("mode", "legacy"), [("auto", True), ("legacy", False)])
async def test_a_reviewer_can_edit_answer_or_reject_a_read_and_a_sampling_request(sqlite_db, mode, legacy):
    user = User()
    async with (
        full_over_http(legacy=legacy) as (upstream, server),
        served(sqlite_db, upstream, policy=Policy()) as gate,
        gate.client(**user.options(mode)) as client,
    ):

        async def decided(request, decision):
            held = asyncio.create_task(request)
            await gate.runtime.decide((await next_pause(gate.runtime)).id, decision)
            return await held

        edited = await decided(client.read_resource(TEXT), Edit(args={"uri": "test://public"}))
        assert edited.contents[0].uri == "test://public"
        assert (await decided(client.read_resource(TEXT), Respond(result="Blank."))).contents[
            0
        ].text == "Blank."
        with pytest.raises(MCPError, match="Private"):
            await decided(client.read_resource(TEXT), Reject(message="Private."))

        def sampling():
            return client.call_tool("test_sampling", {"prompt": "Where?"})

        messages = [{"role": "user", "content": {"type": "text", "text": "When?"}}]
        await decided(sampling(), Edit(args={"messages": messages, "maxTokens": 5}))
        assert "Oslo." in text(await decided(sampling(), Respond(result="Oslo.")))
        assert "Too dear." in text(await decided(sampling(), Reject(message="Too dear.")))
    assert (user.sampled, TEXT in server.seen) == (["When?"], False)


async def test_each_resource_is_read_from_its_own_server_under_that_servers_rules(sqlite_db):
    secret = Rule("resources/read", when="args.uri.contains('binary')", then="deny")
    policy = Policy(allow=["resources/read"], deny=["three:resources/read"], rules=[secret])
    async with (
        full_over_http(legacy=True, scheme="one") as (one, first),
        full_over_http(legacy=False, scheme="two", prefix="two_") as (two, second),
        full_over_http(legacy=False, scheme="three", prefix="three_") as (three, third),
        served(sqlite_db, one, two, three, policy=policy) as gate,
        gate.client() as client,
    ):
        for uri in ("two://template/7/data", "one://static-text", "two://unlisted"):
            await client.read_resource(uri)
        for uri, told in [("one://static-binary", "denied"), ("three://static-text", "No server offers")]:
            with pytest.raises(MCPError, match=told):
                await client.read_resource(uri)
        assert {each.uri[:3] for each in (await client.list_resources()).resources} == {"one", "two"}
        await client.call_tool("two_test_embedded_resource", {})
        await client.read_resource("test://a")
    assert (first.seen, third.seen) == (["one://static-text"], [])
    assert second.seen == ["two://template/7/data", "two://unlisted", "test_embedded_resource", "test://a"]


async def test_a_resource_that_a_prompt_embeds_answers_to_the_policy_for_reads(sqlite_db):
    async with (
        full_over_http(legacy=False) as (upstream, _),
        served(sqlite_db, upstream, policy=Policy(ask=["*"]), hold=0.05) as gate,
        gate.client() as client,
    ):

        async def embedded_after(decision):
            with pytest.raises(MCPError, match=r"Approval is pending.*get this prompt again"):
                await client.get_prompt("test_prompt_with_embedded_resource")
            await gate.runtime.decide((await next_pause(gate.runtime)).id, decision)
            first, _ = (await client.get_prompt("test_prompt_with_embedded_resource")).messages
            return first.content.resource.text

        assert (await client.get_prompt("test_simple_prompt")).messages
        assert await embedded_after(Approve()) == "A resource."
        assert await embedded_after(Edit(args={"uri": TEXT})) == f"The text of {TEXT}"
        with pytest.raises(MCPError, match="Private"):
            await embedded_after(Reject(message="Private."))


@pytest.mark.parametrize(
    "policy", [Policy(default="deny", allow=["touch"]), Policy(deny=["test:*"]), Policy(deny=["prompts/get"])]
)
async def test_the_prompts_of_a_server_that_is_denied_are_not_offered(sqlite_db, policy):
    async with (
        full_over_http(legacy=False) as (upstream, _),
        served(sqlite_db, upstream, policy=policy) as gate,
        gate.client() as client,
    ):
        assert (await client.list_prompts()).prompts == []
        with pytest.raises(MCPError, match="no prompt named"):
            await client.get_prompt("test_simple_prompt")


async def test_what_only_leaves_out_is_neither_listed_nor_served(sqlite_db):
    async with (
        full_over_http(legacy=False) as (upstream, server),
        served(sqlite_db, upstream, policy=OPEN, only={"test": ["count"]}) as gate,
        gate.client() as client,
    ):
        assert [each.name for each in (await client.list_tools()).tools] == ["count"]
        assert (await client.list_resources()).resources == []
        assert "gateway.only" in text(await client.call_tool("test_simple_text", {}))
        with pytest.raises(MCPError, match="denied"):
            await client.read_resource(TEXT)
    assert server.seen == []


async def test_a_client_that_never_brings_its_answer_has_left_and_its_retry_runs_nothing(
    sqlite_db, monkeypatch
):
    monkeypatch.setattr("sayso.gateway.upstream._ANSWER_SHARE", 0.001)
    async with (
        full_over_http(legacy=True) as (upstream, server),
        served(sqlite_db, upstream, hold=0.05) as gate,
        gate.client(**User().options("auto")) as client,
    ):
        await client.call_tool("test_elicitation", {})
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        await client.session.call_tool("test_elicitation", {}, allow_input_required=True)
        await eventually(lambda: has_call(gate.runtime, ("test_elicitation", "error")))
        assert "did not answer in time" in text(await client.call_tool("test_elicitation", {}))
    assert server.seen == ["test_elicitation"]


async def test_a_shared_server_whose_messages_name_no_request_reaches_nobody_when_in_doubt(sqlite_db):
    ann, bob = User("ann"), User("bob")
    async with (
        served(sqlite_db, full_over_stdio(legacy=True, roots=True), policy=OPEN) as gate,
        gate.client("ann", **ann.options("auto")) as client,
        gate.client("bob", **bob.options("legacy")) as other,
    ):
        await client.call_tool("test_tool_with_logging", {})
        assert len(ann.logs) == 2
        assert "bob" in text(await other.call_tool("test_elicitation", {"message": "Bob?"}))
        assert "not supported" in text(await other.call_tool("roots", {}))

        waiting = await waiting_call(other)
        await client.call_tool("test_tool_with_logging", {})
        assert "cannot tell which client" in text(await client.call_tool("test_elicitation", {}))
        waiting.cancel()
        await eventually(lambda: has_call(gate.runtime, ("wait", "error")))
    assert (ann.asked, len(ann.logs), bob.asked, bob.logs) == ([], 2, ["Bob?"], [])


async def has_call(runtime, call):
    return call in await calls(runtime)


async def test_the_state_of_a_round_serves_once_and_only_for_its_own_caller_and_request(sqlite_db):
    answers = {"1": types.ElicitResult(action="decline")}
    async with (
        full_over_http(legacy=True) as (upstream, server),
        served(sqlite_db, upstream, policy=OPEN) as gate,
        gate.client("ann", **User().options("auto")) as client,
        gate.client("bob", **User().options("auto")) as other,
    ):
        asked = await client.session.call_tool("test_elicitation", {}, allow_input_required=True)

        def again(who, name):
            return who.call_tool(name, {}, input_responses=answers, request_state=asked.request_state)

        for who, name in [(other, "test_elicitation"), (client, "test_simple_text")]:
            with pytest.raises(MCPError, match="Nothing was started"):
                await again(who, name)
        assert "decline" in text(await again(client, "test_elicitation"))
        with pytest.raises(MCPError, match="used up"):
            await again(client, "test_elicitation")
    assert server.seen == ["test_elicitation"]


@pytest.fixture(autouse=True)
def _brief_patience(monkeypatch):
    monkeypatch.setattr("sayso.gateway.upstream.CANCEL_SECONDS", 0.2)


@modes
@generations
async def test_a_cancellation_reaches_the_server_and_only_an_approved_call_then_asks(sqlite_db, mode, legacy):
    policy = Policy(rules=[Rule("wait", when="has(args.name)")])
    async with (
        full_over_http(legacy=legacy) as (upstream, server),
        served(sqlite_db, upstream, policy=policy) as gate,
        gate.client(mode=mode) as client,
    ):
        (await waiting_call(client)).cancel()
        await until(lambda: server.seen == ["wait", "cancelled"])
        await eventually(lambda: has_call(gate.runtime, ("wait", "error")))

        held = asyncio.create_task(client.call_tool("wait", {"name": "a"}))
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        await until(lambda: len(server.seen) == 3)
        held.cancel()
        assert [each.kind for each in (await next_pause(gate.runtime)).reasons] == ["unknown_outcome"]
        await until(lambda: server.seen == ["wait", "cancelled"] * 2)


@modes
async def test_a_held_call_reports_progress_that_rises_into_the_servers_own(sqlite_db, monkeypatch, mode):
    monkeypatch.setattr("sayso.gateway.calls.PROGRESS_SECONDS", 0.02)
    reports = []

    async def on_progress(*report):
        reports.append(report)

    async with (
        full_over_http(legacy=False) as (upstream, _),
        served(sqlite_db, upstream) as gate,
        gate.client(mode=mode) as client,
    ):
        held = asyncio.create_task(
            client.call_tool("test_tool_with_progress", {}, progress_callback=on_progress)
        )
        await until(lambda: len(reports) > 1)
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve())
        await held
    values = [each[0] for each in reports]
    assert values == sorted(set(values))
    assert (reports[0][2], reports[-2:]) == (
        "Waiting for a person's decision.",
        [(50, 100, None), (100, 100, None)],
    )


@modes
async def test_output_that_is_not_an_object_reaches_each_client_in_a_form_that_it_takes(sqlite_db, mode):
    async with (
        full_over_http(legacy=False) as (upstream, _),
        served(sqlite_db, upstream, policy=OPEN) as gate,
        gate.client(mode=mode) as client,
    ):
        schema = (await client.list_tools()).tools[-1].output_schema
        result = await client.call_tool("count", {})
    expected = ({"type": "array"}, [1, 2], "") if mode == "auto" else (None, None, "[1, 2]")
    assert (schema, result.structured_content, text(result)) == expected


async def test_always_allow_reaches_only_the_thread_that_a_client_names(sqlite_db, tmp_path):
    async with (
        served(sqlite_db, servers.shaky(tmp_path), hold=0.05) as gate,
        gate.client() as client,
        gate.client(mode="legacy", headers={"Sayso-Thread": "customer-1"}) as by_header,
        gate.client("stranger") as stranger,
    ):

        async def note(who, words, thread=None):
            return text(
                await who.call_tool("note", {"text": words}, meta=thread and {"sayso/thread": thread})
            )

        await note(client, "a", "customer-1")
        await gate.runtime.decide((await next_pause(gate.runtime)).id, Approve(remember=True))
        assert [await note(client, "b", "customer-1"), await note(by_header, "c")] == ["Noted."] * 2
        for who, thread in [(client, "customer-2"), (client, None), (stranger, "customer-1")]:
            assert "pending" in await note(who, "a", thread)
        with pytest.raises(MCPError, match="name of a thread must be"):
            await note(client, "a", 7)
    assert servers.notes(tmp_path) == ["b", "c"]


@modes
async def test_the_everything_server_works_whole_over_stdio(tmp_path, mode):
    user, upstream = User(roots=[tmp_path]), servers.everything(roots=True)
    behind = command(settings(tmp_path, upstream, policy=ALLOW_ALL))
    async with (
        Client(
            StdioServerParameters(command="node", args=upstream.args), **User().options("legacy")
        ) as direct,
        Client(StdioServerParameters(**behind), **user.options(mode)) as client,
    ):
        for kind in ("tools", "prompts", "resources", "resource_templates"):
            theirs, ours = [getattr(await getattr(each, f"list_{kind}")(), kind) for each in (direct, client)]
            assert [it.model_dump(exclude={"execution"}) for it in ours] == [
                it.model_dump(exclude={"execution"}) for it in theirs
            ]
        document = (await client.list_resources()).resources[0].uri
        assert (await client.read_resource(document)).contents == (
            await direct.read_resource(document)
        ).contents
        assert "Oslo" in (await client.get_prompt("args-prompt", {"city": "Oslo"})).messages[0].content.text
        team = await client.complete(
            types.PromptReference(name="completable-prompt"), {"name": "department", "value": "Eng"}
        )
        assert team.completion.values == ["Engineering"]
        for name, args, told in [
            ("trigger-elicitation-request", {}, "ann"),
            ("trigger-url-elicitation", {"url": "https://example.com/pay"}, "accept"),
            ("trigger-sampling-request", {"prompt": "Where?"}, "Paris."),
            ("get-roots-list", {}, tmp_path.as_uri()),
        ]:
            assert told in text(await client.call_tool(name, args))
        if mode == "auto":  # this tool runs only as a task, and asks a question from within it
            report = await client.call_tool("simulate-research-query", {"topic": "tea", "ambiguous": True})
            assert "Research Report: tea" in text(report) and "tea" in user.asked[-1]
        else:
            await client.subscribe_resource(document)
            await until(lambda: any("Subscribe" in str(data) for _, data in user.logs))


@pytest.mark.parametrize(("mode", "roots"), [("auto", True), ("legacy", True), ("legacy", False)])
async def test_roots_replace_a_filesystem_servers_folders_only_where_it_opts_in(
    tmp_path, folder, mode, roots
):
    first, second = tmp_path / "first", tmp_path / "second"
    user = User(roots=[first])
    first.mkdir()
    second.mkdir()
    behind = command(settings(tmp_path, servers.filesystem(folder, roots=roots), policy=ALLOW_ALL))
    async with Client(StdioServerParameters(**behind), **user.options(mode)) as client:

        async def allowed(wanted):
            listed = text(await client.call_tool("list_allowed_directories", {}))
            return listed.splitlines()[1:] == [str(wanted if roots else folder)]

        await eventually(lambda: allowed(first))
        user.roots = [second]
        await eventually(lambda: allowed(second))


async def test_a_client_that_lacks_a_capability_is_not_offered_the_tools_that_need_it(tmp_path):
    file = settings(tmp_path, servers.everything(), policy={"ask": ["trigger-sampling-request"]})
    async with Client(StdioServerParameters(**command(file))) as client:
        names = [each.name for each in (await client.list_tools()).tools]
    assert "echo" in names and "trigger-sampling-request" not in names


@pytest.mark.parametrize(("mode", "legacy"), [("auto", True), ("legacy", False)])
async def test_over_stdio_one_clients_parallel_calls_keep_their_questions_and_can_be_cancelled(
    tmp_path, mode, legacy
):
    user = User(roots=[tmp_path])
    file = settings(tmp_path, full_over_stdio(legacy=legacy, roots=True), policy={"default": "allow"})
    async with (
        Runtime(db=ledger_of(tmp_path)) as runtime,
        Client(StdioServerParameters(**command(file, "--thread", "chat")), **user.options(mode)) as client,
    ):
        sampling = asyncio.create_task(client.call_tool("test_sampling", {"prompt": "Where?"}))
        *asked, _ = await asyncio.gather(
            *(client.call_tool("test_elicitation", {"message": each}) for each in "ab"),
            client.call_tool("test_tool_with_logging", {}),
        )
        pause = await next_pause(runtime)
        await runtime.decide(pause.id, Approve())
        assert "Paris." in text(await sampling)
        assert all("ann" in text(each) for each in asked) and sorted(user.asked) == ["a", "b"]
        assert ("error", "Busy.") in user.logs
        assert tmp_path.as_uri() in text(await client.call_tool("roots", {}))
        assert (await runtime.thread(pause.thread)).name == "chat"

        (await waiting_call(client)).cancel()

        async def cancelled():
            return "cancelled" in text(await client.call_tool("seen", {}))

        await eventually(cancelled)
