"""Stand-ins for the providers. Each refuses what its service is documented or known to refuse, in its words."""

import hashlib
import json
import re


class Refusal(Exception):
    def __init__(self, message, status=400, **more):
        error = {"type": "invalid_request_error", "message": message, **more}
        self.reply = {"status": status, "response": {"type": "error", "error": error}}


def require(condition, message, **more):
    if not condition:
        raise Refusal(message, **more)


def parts(value):
    """Every object inside a JSON value."""
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(each)


class Service:
    """Gives the lines of `script` in turn: a text, or the place of a tool among those offered with arguments."""

    name_rule = r"[a-zA-Z0-9_-]{1,64}"

    def __init__(self, *script, context=10**9):
        self.script, self.context = list(script), context
        self.taken, self.refused = [], []

    def __call__(self, request, headers):
        try:
            require(len(json.dumps(request)) <= self.context, self.too_long)
            for name in self.names(request):
                require(re.fullmatch(self.name_rule, name), f"Invalid name: {name}")
            self.check(request, headers)
        except Refusal as refusal:
            self.refused.append(request)
            return refusal.reply
        self.taken.append(request)
        line, id = self.script.pop(0), f"call_{len(self.taken)}"
        if isinstance(line, str):
            return {"response": self.reply(request, line, None)}
        return {"response": self.reply(request, "", (id, self.tools(request)[line[0]]["name"], line[1]))}

    def names(self, request):
        used = parts(request.get("messages") or request.get("contents") or request["input"])
        return [each["name"] for each in (*self.tools(request), *used) if "name" in each]

    def tools(self, request):
        return [each.get("function", each) for each in request.get("tools", ())]


def check_root(schema):
    require(schema.get("type") == "object", "schema must have type 'object'")
    require(
        not schema.keys() & {"oneOf", "anyOf", "allOf", "enum", "not"},
        "no oneOf/anyOf/allOf at the top level",
    )


class ChatCompletions(Service):
    model = "openai:gpt-4o"
    too_long = "This model's maximum context length is 128000 tokens. context_length_exceeded"

    def check(self, request, headers):
        for tool in self.tools(request):
            check_root(tool["parameters"])
            for each in parts(tool["parameters"]):
                require(
                    each.get("type") != "array" or isinstance(each.get("items"), dict), "array missing items"
                )
        unanswered = []
        for message in request["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in unanswered, "A tool message must follow its tool_calls.")
                require("image_url" not in json.dumps(message), "Only the role 'user' may have such content.")
                unanswered.remove(message["tool_call_id"])
            else:
                require(not unanswered, "tool_calls must be followed by tool messages.")
                unanswered = [each["id"] for each in message.get("tool_calls", ())]

    def reply(self, request, text, call):
        message = {"role": "assistant", "content": text}
        if call:
            function = {"name": call[1], "arguments": json.dumps(call[2])}
            message["tool_calls"] = [{"id": call[0], "type": "function", "function": function}]
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if call else "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
        return {"id": "1", "model": "gpt-4o", "choices": [choice], "usage": usage}


class LlamaCpp(ChatCompletions):
    too_long = "request (9000 tokens) exceeds the available context size (8192 tokens), try increasing it"

    def check(self, request, headers):
        super().check(request, headers)
        for each in parts(request.get("tools")):
            pattern = each.get("pattern", "^$")
            require(pattern[0] + pattern[-1] == "^$", "Pattern must start with '^' and end with '$'")
            require(not re.search(r"\\[dwsDWS]", pattern), "failed to parse grammar")
            require(each.get("maxLength", 0) < 2000, "failed to parse grammar")
        has_image = "image_url" in json.dumps(request)
        require(not has_image, "image input is not supported - hint: you may need the mmproj", status=500)


class Responses(Service):
    model = "openai:gpt-5"
    too_long = "Your input exceeds the context window of this model."

    def check(self, request, headers):
        items = request["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            leads_on = following.get("role") == "assistant" or following.get("type") == "function_call"
            require(
                item.get("type") != "reasoning" or leads_on, "provided without its required following item"
            )

    def reply(self, request, text, call):
        output = [{"type": "reasoning", "id": f"rs_{len(self.taken)}", "summary": []}]
        if call:
            output.append(
                {
                    "type": "function_call",
                    "call_id": call[0],
                    "name": call[1],
                    "arguments": json.dumps(call[2]),
                }
            )
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
        return {"id": "resp_1", "model": "gpt-5", "status": "completed", "output": output}


class Anthropic(Service):
    """Its signatures vouch for the prompt, the tools and the messages before them."""

    model = "anthropic:claude-sonnet-5-5"
    too_long = "prompt is too long: 210000 tokens > 200000 maximum"

    def check(self, request, headers):
        for tool in self.tools(request):
            check_root(schema := tool["input_schema"])
            for key in schema["properties"]:
                require(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key), "Property keys should match pattern")
            require(
                not any(isinstance(it.get("items"), list) for it in parts(schema)), "must match draft 2020-12"
            )
        binding = request.get("thinking", {}).get("block_binding")
        is_allowed = "thinking-binding-controls-2026-08-01" in headers.get("anthropic-beta", "")
        require(not binding or (is_allowed and request["thinking"]["type"] == "adaptive"), "Extra inputs")
        require(request["messages"][0]["role"] == "user", "The first message must use the user role.")
        asked = []
        for at, message in enumerate(request["messages"]):
            blocks = list(parts(message["content"]))
            answered = [each["tool_use_id"] for each in blocks if each.get("type") == "tool_result"]
            require(answered == asked, "Each tool_use must have a tool_result in the next message.")
            asked = [each["id"] for each in blocks if each.get("type") == "tool_use"]
            require(
                not blocks or blocks[-1].get("type") != "thinking", "The final block cannot be `thinking`."
            )
            for each in blocks:
                if each.get("is_error"):
                    require(each["content"], "content cannot be empty if `is_error` is true")
                    require(
                        "source" not in json.dumps(each),
                        "all content must be type `text` if `is_error` is true",
                    )
                if each.get("type") == "thinking" and binding != {"prefix_mismatch_behavior": "drop_block"}:
                    require(
                        each["signature"] == self.signature(request, at),
                        "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                    )

    def signature(self, request, end):
        prefix = [request.get("system"), request.get("tools"), request["messages"][:end]]
        return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()

    def reply(self, request, text, call):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": self.signature(request, None)}]
        content += [{"type": "text", "text": text}] if text else []
        content += [{"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}] if call else []
        about = {"id": "msg_1", "type": "message", "role": "assistant", "model": request["model"]}
        usage = {"input_tokens": 10, "output_tokens": 5}
        return about | {"content": content, "stop_reason": "tool_use" if call else "end_turn", "usage": usage}


class Gemini(Service):
    model = "google:gemini-2.5-flash"
    name_rule = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"
    too_long = "The input token count exceeds the maximum number of tokens allowed (1048576)."

    def tools(self, request):
        return [each for tool in request.get("tools", ()) for each in tool["functionDeclarations"]]

    def check(self, request, headers):
        require(all(each["parts"] for each in request["contents"]), "contents.parts must not be empty")
        for each in parts(self.tools(request)):
            require("enum" not in each or each["type"] == "STRING", "enum: only allowed for STRING type")
            require(each.get("type") != "ARRAY" or each.get("items"), "items: missing field")
            require(
                set(each.get("required", ())) <= set(each.get("properties", ())), "property is not defined"
            )

    def reply(self, request, text, call):
        part = {"functionCall": {"name": call[1], "args": call[2]}} if call else {"text": text}
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


class Ollama(Service):
    model = "ollama:qwen3"
    too_long = "the input length exceeds the context length"

    def check(self, request, headers):
        """It takes an argument with no type, but its templates then show the model nothing of it."""

    def reply(self, request, text, call):
        calls = [{"function": {"name": call[1], "arguments": call[2]}}] if call else []
        message = {"role": "assistant", "content": text, "tool_calls": calls}
        return {"model": "qwen3", "message": message, "done": True, "done_reason": "stop"}


EVERY_SERVICE = [ChatCompletions, LlamaCpp, Responses, Anthropic, Gemini, Ollama]


def serve(provider, service, **settings):
    """Has `service` answer every request, and returns the settings of a model that it serves."""
    provider.service = service
    settings |= {"use_responses_api": True} if isinstance(service, Responses) else {}
    return {"name": service.model, "base_url": provider.url, **settings}
