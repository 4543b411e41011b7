"""Runs the real coding agents from npm against a model that proposes a list of shell commands, one at a time."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from sayso.hooks.entries import entries_in
from sayso.hooks.settings_file import SettingsFile
from sayso.hooks.switches import codex_trust
from tests.tools.servers import node_modules

REQUEST = "Make the four files."


class ClaudeCode:
    """It has no permission to run commands here, so each one that runs was let through by the hook."""

    def trust(self, place):
        pass

    def command(self, url):
        [program, *_] = sorted(
            node_modules("@anthropic-ai/claude-code@2.1.358").glob("@*/claude-code-*/claude")
        )
        environment = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "scripted",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        return [program, "--permission-mode", "default", "--print", REQUEST], environment

    def conversation(self, body):
        return body["messages"] if body.get("tools") else None

    def results(self, messages):
        blocks = [
            block for each in messages if isinstance(each["content"], list) for block in each["content"]
        ]
        return [block for block in blocks if block["type"] == "tool_result"]

    def reply(self, command, number):
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
        if command:
            block = {"type": "tool_use", "id": f"toolu_{number}", "name": "Bash", "input": {}}
            arguments = {"command": command, "description": f"Step {number}"}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        head = {
            "id": f"msg_{number}",
            "role": "assistant",
            "model": "scripted",
            "content": [],
            "usage": usage,
        }
        yield {"type": "message_start", "message": head}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": "tool_use" if command else "end_turn"},
            "usage": usage,
        }
        yield {"type": "message_stop"}


class Codex:
    def trust(self, place):
        """As a person does in Codex. It also shows that `sayso check` looks for the digests that Codex does."""
        settings = SettingsFile(place.folder / ".codex/hooks.json")
        tables = [f'[projects."{place.folder}"]\ntrust_level = "trusted"\n']
        for key, digest in (codex_trust(settings.path, entry) for entry in entries_in(settings)):
            tables.append(f'[hooks.state."{key}"]\ntrusted_hash = "{digest}"\n')
        (place.home / ".codex").mkdir(exist_ok=True)
        (place.home / ".codex/config.toml").write_text("".join(tables))

    def command(self, url):
        settings = {
            "model": '"scripted"',
            "model_provider": '"local"',
            "model_providers.local": f'{{ name = "local", base_url = "{url}", wire_api = "responses" }}',
            "sandbox_mode": '"danger-full-access"',
            "analytics.enabled": "false",
        }
        options = [f"--config={name}={value}" for name, value in settings.items()]
        program = node_modules("@openai/codex@0.177.3") / ".bin/codex"
        return [program, "exec", "--skip-git-repo-check", *options, REQUEST], {}

    def conversation(self, body):
        return body["input"]

    def results(self, items):
        return [item for item in items if item.get("type") == "function_call_output"]

    def reply(self, command, number):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        if command:
            arguments = json.dumps({"cmd": command})
            item = {
                "type": "function_call",
                "call_id": f"c{number}",
                "name": "exec_command",
                "arguments": arguments,
            }
        yield {"type": "response.output_item.done", "item": item}
        yield {"type": "response.completed", "response": {"id": f"r{number}"}}


class Gemini:
    def trust(self, place):
        (folder := place.home / ".gemini").mkdir(exist_ok=True)
        (folder / "trustedFolders.json").write_text(json.dumps({str(place.folder): "TRUST_FOLDER"}))
        signed_in = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        (folder / "settings.json").write_text(
            json.dumps(signed_in | {"privacy": {"usageStatisticsEnabled": False}})
        )

    def command(self, url):
        program = node_modules("@google/gemini-cli@0.72.0") / ".bin/gemini"
        words = [program, "--yolo", "--model", "gemini-2.5-flash", "--prompt", REQUEST]
        return words, {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": "scripted"}

    def conversation(self, body):
        return body["contents"]

    def results(self, contents):
        return [part for each in contents for part in each["parts"] if "functionResponse" in part]

    def reply(self, command, number):
        call = {"name": "run_shell_command", "args": {"command": command, "description": f"Step {number}"}}
        parts = [{"functionCall": call} if command else {"text": "Done."}]
        yield {"candidates": [{"finishReason": "STOP", "content": {"role": "model", "parts": parts}}]}


CLIENTS = {"claude-code": ClaudeCode(), "codex": Codex(), "gemini": Gemini()}


@contextmanager
def working(place, client, commands):
    """The client runs during the block. Afterwards, the list has each result and then the whole conversation."""
    conversations, heard = [], []

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            conversation = client.conversation(
                json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            )
            done = len(client.results(conversation)) if conversation else len(commands)
            conversations.append(conversation or [])
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in client.reply(commands[done] if done < len(commands) else None, done):
                lines = [f"event: {event['type']}"] if "type" in event else []
                self.wfile.write("\n".join([*lines, f"data: {json.dumps(event)}", "\n"]).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=[0.05], daemon=True).start()
        try:
            words, environment = client.command(f"http://127.0.0.1:{model.server_port}")
            process = place.start(words, env=place.env | environment)
            process.stdin.close()
            process.stdin = None
            yield heard
            _, complaints = process.communicate(timeout=200)
            assert process.returncode == 0, complaints
        finally:
            model.shutdown()
    whole = max(conversations, key=len)
    heard += [*map(json.dumps, client.results(whole)), json.dumps(whole)]
