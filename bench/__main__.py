"""`python -m bench [PART …]`. With no part named, all run."""

import asyncio
import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

PARTS = {
    "peers": "steps",
    "growth": "steps",
    "evidence": "evidence",
    "chain": "chain",
    "tracing": "tracing",
    "inbox": "scale",
    "long_run": "scale",
    "search": "search",
    "memory": "scale",
    "startup": "scale",
    "load": "load",
    "dispatch": "fleet",
    "scaling": "fleet",
    "gateway": "gateway",
    "hook": "hook",
    "gate": "gate",
    "waiters": "gate",
    "streams": "streams",
    "bystander": "streams",
}

match sys.argv[1:]:
    case [part] if part in PARTS:
        asyncio.run(getattr(import_module(f"bench.{PARTS[part]}"), part)())
    case parts if set(parts) <= PARTS.keys():
        peers = ", ".join(
            f"{name} {version(name)}" for name in ("langchain", "openai-agents", "pydantic-ai-slim")
        )
        print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; {peers}")
        for part in parts or PARTS:  # each in a process of its own, so that none inherits another's heap
            print(f"\n## {part}", flush=True)
            subprocess.run([sys.executable, "-m", "bench", part], check=True)
    case _:
        sys.exit(f"The parts are: {', '.join(PARTS)}.")
