"""Notices a shell that prints as it starts, which keeps a client from reading the hook's answer.

A client starts the hook through a shell, and takes all that they print together as the answer. If that is not
JSON, it runs the call as the model proposed it.
"""

import os
import subprocess

from sayso.hooks.clients import Client

_SECONDS = 2


def why_unreadable(client: Client) -> str | None:
    """What is wrong with this client's shell, or `None` if it prints nothing."""
    try:
        shell = client.shell or _login_shell()
        printed = subprocess.run([shell, "-c", ":"], input=b"", capture_output=True, timeout=_SECONDS).stdout
    except subprocess.TimeoutExpired as error:
        printed = error.stdout or b""
    except (OSError, ImportError, KeyError):  # then the client does not use that shell either
        return None
    if not printed.strip():
        return None
    return (
        f"`{shell} -c :` prints text, so the client cannot read the hook's answers, and an edited call cannot "
        "run. Make the shell's start-up files print only when it is interactive."
    )


def _login_shell() -> str:
    import pwd  # which Windows lacks

    return pwd.getpwuid(os.getuid()).pw_shell
