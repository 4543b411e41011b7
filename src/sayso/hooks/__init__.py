"""Puts the tools of coding agents, such as Claude Code, Codex and Gemini CLI, under a policy."""
