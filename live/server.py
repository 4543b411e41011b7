"""Runs llama.cpp's server for the length of a trial."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen


@contextmanager
def serving(model: Path, log: Path) -> Iterator[str]:
    """Serve the GGUF file `model`, and give the base URL once it answers."""
    if not shutil.which("llama-server"):
        sys.exit("llama-server is not on the PATH. Install llama.cpp: docs/guides/local-models.md says how.")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "--model", model, "--port", str(port), "--jinja", "-c", "8192", "-np", "1"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            while not _is_ready(port):
                if server.poll() is not None:
                    sys.exit(f"llama-server could not serve {model}. Its output is in {log}.")
                time.sleep(0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def _is_ready(port: int) -> bool:
    with suppress(OSError), urlopen(f"http://127.0.0.1:{port}/health"):
        return True
    return False
