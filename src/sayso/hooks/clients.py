"""Each client that can have a hook: where it keeps its settings, what it sends, and the answers it understands."""

from __future__ import annotations

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any, Literal

    Step = Literal["prompt", "before", "permission", "after"]

Json = dict[str, "Any"]


class Client:
    """Its methods speak the protocol of Claude Code, from which the others' differ."""

    name: str
    title: str
    folder: str
    """The folder of its settings, in a project and in the user's home."""
    file = "settings.json"
    """The file in that folder that lists hooks."""
    variable: str
    """The environment variable that moves the user's own settings."""
    below_variable = ""
    """Where those are, from the folder that the variable names."""
    per_second = 1
    """A second in the unit of its timeouts."""
    shell: str | None = None
    """What it starts a hook with, if not the user's login shell."""
    events: dict[str, Step]
    incidental: dict[str, tuple[str, ...]]
    """By tool, the arguments that a model words anew on a retry. They do not make it another call."""

    def user_folder(self) -> Path:
        from pathlib import Path

        moved = os.environ.get(self.variable)
        return Path(moved, self.below_variable).absolute() if moved else Path.home() / self.folder

    def settings_file(self, project: Path | None) -> Path:
        """That of a project or, with none, that of the user."""
        return (project / self.folder if project else self.user_folder()) / self.file

    def allow(self, args: Json | None, remark: str | None) -> Json:
        """Run the tool with `args`, or as it was proposed if they are `None`. The `remark` is for the model."""
        answer: Json = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
        if args is not None:
            answer["updatedInput"] = args
        if remark:
            answer["additionalContext"] = remark
        return {"hookSpecificOutput": answer}

    def deny(self, reason: str) -> Json:
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "deny"}
        return {"hookSpecificOutput": answer | {"permissionDecisionReason": reason}}

    def outcome(self, event: Json) -> tuple[str, Any]:
        """`result` or `error`, with its value."""
        return ("error", event["error"]) if "error" in event else ("result", event.get("tool_response"))

    def after(self, remark: str | None) -> Json:
        return {}


class ClaudeCode(Client):
    name, title, folder, variable = "claude-code", "Claude Code", ".claude", "CLAUDE_CONFIG_DIR"
    shell = "/bin/sh"
    events = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
    }
    incidental = {"Bash": ("description", "timeout"), "Agent": ("description",)}


class Codex(Client):
    """Codex asks whether to skip its own prompt in a step of its own."""

    name, title, folder, variable = "codex", "Codex", ".codex", "CODEX_HOME"
    file = "hooks.json"
    events = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PermissionRequest": "permission",
        "PostToolUse": "after",
    }
    incidental = {"Bash": ("description",)}

    def allow(self, args: Json | None, remark: str | None) -> Json:
        """Codex takes an `allow` that changes nothing for an error of the hook."""
        return {} if args is None else super().allow(args, remark)

    def skip_prompt(self, args: Json) -> Json:
        # Whether the command may reach a certain host is a new question, which nobody has answered.
        if str(args.get("description")).startswith("network-access"):
            return {}
        return {
            "hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        }


class Gemini(Client):
    name, title, folder, variable = "gemini", "Gemini CLI", ".gemini", "GEMINI_CLI_HOME"
    below_variable = ".gemini"
    per_second = 1_000
    shell = "bash"
    events = {"BeforeAgent": "prompt", "BeforeTool": "before", "AfterTool": "after"}
    incidental = {"run_shell_command": ("description",), "replace": ("instruction",)}

    def allow(self, args: Json | None, remark: str | None) -> Json:
        changed = {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": args}}
        return {"decision": "allow", **({} if args is None else changed)}

    def deny(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def outcome(self, event: Json) -> tuple[str, Any]:
        response = event["tool_response"]
        return "error" if response.get("error") else "result", response.get("llmContent") or response

    def after(self, remark: str | None) -> Json:
        """Gemini CLI takes words for the model only once the tool has run."""
        told = {"hookSpecificOutput": {"hookEventName": "AfterTool", "additionalContext": remark}}
        return told if remark else {}


CLAUDE_CODE, CODEX, GEMINI = ClaudeCode(), Codex(), Gemini()
CLIENTS = {client.name: client for client in (CLAUDE_CODE, CODEX, GEMINI)}
