"""What each client sends to a hook, and the answers that it understands."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal

    Json = dict[str, Any]
    Step = Literal["prompt", "before", "permission", "after"]


class ClaudeCode:
    events: dict[str, Step] = {
        "UserPromptSubmit": "prompt",
        "PreToolUse": "before",
        "PostToolUse": "after",
        "PostToolUseFailure": "after",
    }
    incidental: dict[str, tuple[str, ...]] = {"Bash": ("description", "timeout"), "Agent": ("description",)}
    """By tool, the arguments that a model words anew on a retry. They do not make it another call."""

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


class Codex(ClaudeCode):
    """Codex has the protocol of Claude Code, but asks whether to skip its own prompt in a step of its own."""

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

    @staticmethod
    def skip_prompt(args: Json) -> Json:
        # Whether the command may reach a certain host is a new question, which nobody has answered.
        if str(args.get("description")).startswith("network-access"):
            return {}
        return {
            "hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
        }


class Gemini:
    events: dict[str, Step] = {"BeforeAgent": "prompt", "BeforeTool": "before", "AfterTool": "after"}
    incidental: dict[str, tuple[str, ...]] = {
        "run_shell_command": ("description",),
        "replace": ("instruction",),
    }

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


PROTOCOLS: dict[str, ClaudeCode | Gemini] = {
    "claude-code": ClaudeCode(),
    "codex": Codex(),
    "gemini": Gemini(),
}
