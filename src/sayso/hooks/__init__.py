"""Puts the tools of coding agents, such as Claude Code, Codex and Gemini CLI, under a policy.

A client runs `python -m sayso.hooks` before every tool, so `__main__`, `hook`, `options`, `clients`, `session`,
`connection` and `storage` are written to start fast. Until a call has to wait or is refused, they import nothing
else of sayso, and none of `typing`, `dataclasses`, `pathlib` and `argparse`, which together would double the time.
"""
