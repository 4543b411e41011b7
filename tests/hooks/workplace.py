"""A project and a home folder with the hook installed, and the people and clients around it."""

import json
import os
import signal
import subprocess
import sys
import time
import uuid
from contextlib import suppress

import httpx2

from sayso.hooks import installing
from sayso.hooks.options import Options
from sayso.hooks.settings_file import SettingsFile

POLICY = """
[agents.coder]
external = true

[agents.coder.policy]
default = "ask"

[[agents.coder.policy.rules]]
commands = ["ls *", "touch allowed"]
then = "allow"

[[agents.coder.policy.rules]]
commands = ["touch denied"]
then = "deny"
reason = "That file is off limits"
"""
FILES = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
}
EVENTS = {
    "prompt": ("UserPromptSubmit", "BeforeAgent"),
    "before": ("PreToolUse", "BeforeTool"),
    "after": ("PostToolUse", "AfterTool"),
}


def eventually(look, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


class Workplace:
    def __init__(self, root, policy=POLICY):
        self.folder, self.home = root.resolve() / "my project", root.resolve() / "home"
        self.folder.mkdir()
        self.home.mkdir()
        self.file = self.folder / "sayso.toml"
        if policy:
            self.file.write_text(policy)
        self.data = self.home / "data" / "sayso" / "consoles"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "XDG_DATA_HOME": str(self.home / "data"),
            "LOGNAME": "ada",
        }
        self._processes = []
        self._http = httpx2.Client(trust_env=False, timeout=60)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.wait()
        self._http.close()
        with suppress(ValueError, ProcessLookupError):
            os.kill(self.server["pid"], signal.SIGKILL)

    def start(self, command, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        options = {"cwd": self.folder, "env": self.env, "text": True, **pipes, **options}
        self._processes.append(subprocess.Popen(command, **options))
        return self._processes[-1]

    def sayso(self, *words, input=""):
        process = self.start([sys.executable, "-m", "sayso", *words])
        out, err = process.communicate(input)
        assert process.returncode == 0, err
        return out

    def install(self, client, *options, input=""):
        return self.sayso("hook", "install", client, "--agent", "coder", *options, input=input)

    def add_hook(self, client):
        """What `install` writes, without the second that its process takes."""
        settings = SettingsFile(self.folder / FILES[client])
        installing.add_hook(settings, Options(client, agent="coder", wait="3600", config=str(self.file)))
        installing.save(settings.path, settings.text)

    @property
    def server(self):
        [file] = self.data.glob("*.server")
        return json.loads(file.read_text())

    def api(self, path, body=None, token=None):
        """A request with this token, or with the owner's."""
        [owner] = self.data.glob("*.token")
        method, headers = "POST" if body else "GET", {"Authorization": f"Bearer {token or owner.read_text()}"}
        response = self._http.request(method, f"{self.server['url']}/api/{path}", json=body, headers=headers)
        return response.json()

    def inbox(self):
        """The open pauses. There are none until a server is up."""
        with suppress(ValueError, httpx2.TransportError):
            return self.api("pauses")["items"]
        return []

    def pause(self, command):
        """The open pause for this command, once there is one."""
        return eventually(
            lambda: [each for each in self.inbox() if each["call"]["args"].get("command") == command]
        )[0]

    def decide(self, command, **decision):
        return self.api(f"pauses/{self.pause(command)['id']}/decision", decision)

    def record(self, request):
        """The calls that were made for this request, oldest first."""
        runs = [run for run in self.api("runs?limit=1000")["items"] if run["input"] == request]
        return [call for run in reversed(runs) for call in self.api(f"runs/{run['id']}/calls")["items"]]


class StandIn:
    """One session of a client, which runs the installed command as the real one does, and never runs a tool."""

    def __init__(self, place, client="claude-code"):
        self.place, self.client, self.id = place, client, str(uuid.uuid4())
        self.request = f"Work on {self.id}."
        self.tool = "run_shell_command" if client == "gemini" else "Bash"

    def command(self, event):
        settings = json.loads((self.place.folder / FILES[self.client]).read_text())
        return settings["hooks"][event][0]["hooks"][0]["command"]

    def start(self, step, text=None, prefix="", **fields):
        event = EVENTS.get(step, (step, step))[self.client == "gemini"]
        common = {"session_id": self.id, "cwd": str(self.place.folder), "hook_event_name": event}
        process = self.place.start(prefix + self.command(event), shell=True)
        process.stdin.write(json.dumps(common | fields) if text is None else text)
        process.stdin.close()
        return process

    def prompt(self):
        assert answer(self.start("prompt", prompt=self.request)) == {}
        return self

    def propose(self, command, id="call-1", **more):
        return self.start("before", **self._call(command, id, more))

    def report(self, command, id="call-1", event="after", **outcome):
        return answer(self.start(event, **self._call(command, id, {}), **outcome))

    def record(self):
        return self.place.record(self.request)

    def _call(self, command, id, more):
        call = {"tool_name": self.tool, "tool_input": {"command": command, **more}}
        return call if self.client == "gemini" else call | {"tool_use_id": id}


def answer(process):
    with process:
        out, err = process.stdout.read(), process.stderr.read()
    assert process.returncode == 0, err
    return json.loads(out)


def denial(process):
    """The reason that the hook gives for blocking the call, or `None` if it lets it run."""
    match answer(process):
        case {"decision": "deny", "reason": reason}:
            return reason
        case {"hookSpecificOutput": {"permissionDecision": "deny", "permissionDecisionReason": reason}}:
            return reason
