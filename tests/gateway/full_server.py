"""An MCP server with every feature of the protocol, under the names that the conformance suite asks for.

As a script it speaks stdio, and with the argument `legacy` only the protocols before 2026.
"""

import asyncio
import base64
import json
import sys

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.message import ServerMessageMetadata

BYTES = base64.b64encode(b"stand-in").decode()
TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A resource."},
}
ANSWERS = {
    "test_simple_text": [TEXT],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": BYTES, "mimeType": "audio/wav"}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [TEXT, IMAGE, RESOURCE],
    "test_error_handling": [TEXT],
    "test_tool_with_progress": [TEXT],
    "test_tool_with_logging": [TEXT],
    "test_reconnection": [TEXT],
    "json_schema_2020_12_tool": [TEXT],
    "wait": [TEXT],
    "touch": [TEXT],
}
SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
    "properties": {
        **{name: {"type": "string"} for name in ("name", "message", "prompt", "uri")},
        "address": {"$ref": "#/$defs/address"},
    },
    "additionalProperties": False,
}
TITLED = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
PLAIN = {"type": "string", "enum": ["option1", "option2", "option3"]}
FORMS = {
    "test_elicitation": {"username": {"type": "string"}, "email": {"type": "string"}},
    "test_elicitation_sep1034_defaults": {
        "name": {"type": "string", "default": "John Doe"},
        "age": {"type": "integer", "default": 30},
        "score": {"type": "number", "default": 95.5},
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": {"type": "boolean", "default": True},
    },
    "test_elicitation_sep1330_enums": {
        "untitledSingle": PLAIN,
        "titledSingle": {"type": "string", "oneOf": TITLED},
        "legacyEnum": PLAIN | {"enumNames": ["One", "Two", "Three"]},
        "untitledMulti": {"type": "array", "items": PLAIN},
        "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
    },
}
PROMPTS = {
    "test_simple_prompt": [TEXT],
    "test_prompt_with_arguments": [],
    "test_prompt_with_embedded_resource": [RESOURCE, TEXT],
    "test_prompt_with_image": [IMAGE, TEXT],
}


def question(name, args):
    """What a tool asks of the client, and the type of the answer."""
    if name in FORMS:
        form = {"type": "object", "properties": FORMS[name]}
        params = types.ElicitRequestFormParams(message=args.get("message", name), requested_schema=form)
        return types.ElicitRequest(params=params), types.ElicitResult
    if name == "test_sampling":
        message = types.SamplingMessage(role="user", content=types.TextContent(text=args["prompt"]))
        params = types.CreateMessageRequestParams(messages=[message], max_tokens=100)
        return types.CreateMessageRequest(params=params), types.CreateMessageResult
    return types.ListRootsRequest(), types.ListRootsResult


class FullServer(Server):
    """`seen` lists what it was asked to do. Its resources have addresses that start with `scheme`."""

    def __init__(self, scheme="test"):
        self.seen, self.scheme = [], scheme
        self.bus, self.following = InMemorySubscriptionBus(), {}
        super().__init__(
            "full",
            instructions="Ask nicely.",
            on_list_tools=self.list_tools,
            on_call_tool=self.call_tool,
            on_list_resources=self.list_resources,
            on_list_resource_templates=self.list_templates,
            on_read_resource=self.read,
            on_subscribe_resource=self.subscribe,
            on_unsubscribe_resource=self.unsubscribe,
            on_subscriptions_listen=ListenHandler(self.bus),
            on_list_prompts=self.list_prompts,
            on_get_prompt=self.get_prompt,
            on_completion=self.complete,
        )
        self.add_request_handler("logging/setLevel", types.SetLevelRequestParams, self.set_level)

    async def list_tools(self, context, params):
        names = [*ANSWERS, *FORMS, "test_sampling", "roots", "seen"]
        tools = [types.Tool(name=name, description=name, input_schema=SCHEMA) for name in names]
        count = types.Tool(name="count", input_schema=SCHEMA, description="Count.")
        if context.protocol_version > "2026":
            count.output_schema = {"type": "array"}
        return types.ListToolsResult(tools=[*tools, count])

    async def call_tool(self, context, params):
        name, args = params.name, params.arguments or {}
        self.seen.append(name)
        match name:
            case "test_tool_with_progress":
                for done in (0, 50, 100):
                    await context.session.report_progress(done, 100)
                    await asyncio.sleep(0.05)
            case "test_tool_with_logging":
                for level in ("debug", "info", "error"):
                    told = types.LoggingMessageNotificationParams(
                        level=level, data=args.get("message", "Busy.")
                    )
                    message = types.LoggingMessageNotification(params=told)
                    await context.session.send_notification(message, context.request_id)
                    await asyncio.sleep(0.05)
            case "wait":
                try:
                    await context.session.report_progress(0)
                    await asyncio.Event().wait()
                finally:
                    self.seen.append("cancelled")
            case "touch":
                await self.bus.publish(ResourceUpdated(args["uri"]))
                if session := self.following.get(args["uri"]):
                    await session.send_resource_updated(args["uri"])
            case "seen":
                return types.CallToolResult(content=[types.TextContent(text=" ".join(self.seen))])
            case "count":
                return types.CallToolResult(content=[], structured_content=[1, 2])
        if name in ANSWERS:
            return types.CallToolResult(content=ANSWERS[name], is_error=name == "test_error_handling")
        return await self.ask(context, params, *question(name, args))

    async def ask(self, context, params, request, answer_type):
        if context.protocol_version < "2026":
            related = ServerMessageMetadata(related_request_id=context.request_id)
            try:
                answer = await context.session.send_request(request, answer_type, metadata=related)
            except MCPError as error:
                return types.CallToolResult(content=[types.TextContent(text=error.message)], is_error=True)
        elif params.request_state == "asked":
            answer = params.input_responses["it"]
        else:
            return types.InputRequiredResult(input_requests={"it": request}, request_state="asked")
        return types.CallToolResult(
            content=[types.TextContent(text=answer.model_dump_json(exclude_none=True))]
        )

    async def list_resources(self, context, params):
        names = ("static-text", "static-binary", "watched-resource")
        listed = [types.Resource(uri=f"{self.scheme}://{it}", name=it, description=it) for it in names]
        return types.ListResourcesResult(resources=listed)

    async def list_templates(self, context, params):
        template = types.ResourceTemplate(uri_template=self.scheme + "://template/{id}/data", name="data")
        return types.ListResourceTemplatesResult(resource_templates=[template])

    async def read(self, context, params):
        self.seen.append(params.uri)
        body = {"blob": BYTES} if "binary" in params.uri else {"text": f"The text of {params.uri}"}
        return types.ReadResourceResult(contents=[{"uri": params.uri, "mimeType": "text/plain", **body}])

    async def subscribe(self, context, params):
        self.following[params.uri] = context.session
        return types.EmptyResult()

    async def unsubscribe(self, context, params):
        self.following.pop(params.uri, None)
        return types.EmptyResult()

    async def list_prompts(self, context, params):
        return types.ListPromptsResult(prompts=[types.Prompt(name=it, description=it) for it in PROMPTS])

    async def get_prompt(self, context, params):
        blocks = PROMPTS[params.name] or [{"type": "text", "text": json.dumps(params.arguments)}]
        return types.GetPromptResult(messages=[{"role": "user", "content": each} for each in blocks])

    async def complete(self, context, params):
        about = params.ref.name if params.ref.type == "ref/prompt" else params.ref.uri
        return types.CompleteResult(completion=types.Completion(values=[about, params.argument.value + "is"]))

    async def set_level(self, context, params):
        return types.EmptyResult()


async def main():
    server = FullServer()
    async with stdio_server() as streams:
        if "legacy" in sys.argv:
            await serve_loop(server, *streams, lifespan_state={})
        else:
            await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
