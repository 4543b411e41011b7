"""The example in another language, from its sayso.toml to its effect."""

import os
import shutil
import subprocess
from pathlib import Path

from tests.adapters.places import soon
from tests.gateway.conftest import sayso, serving
from tests.tools.servers import node_modules

EXAMPLE = Path(__file__).parents[2] / "examples" / "typescript"


def test_a_typescript_program_gets_approvals_through_the_routes_alone(tmp_path):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".sayso", "*.txt"))
    token = sayso(folder, "token", "create", "support-program", "--role", "caller")["token"]
    with serving(folder) as url:

        def program(ticket):
            command = [node_modules("tsx@4.23.16") / ".bin" / "tsx", "refund.ts", ticket]
            settings = os.environ | {"SAYSO_URL": url, "SAYSO_TOKEN": token}
            return subprocess.Popen(command, cwd=folder, env=settings, stdout=subprocess.PIPE, text=True)

        def decide(*words):
            [pause] = soon(lambda: sayso(folder, "inbox")["items"])
            sayso(folder, words[0], pause["id"], *words[1:])

        racers = [program("ticket-1"), program("ticket-1")]
        decide("edit", "amount=50")
        assert [each.communicate()[0] for each in racers] == ["Refunded 50.\n"] * 2
        refused = program("ticket-2")
        decide("reject", "-m", "Paid already.")
        assert refused.communicate()[0] == "No refund. It was rejected: Paid already.\n"
    assert (folder / "refunds.txt").read_text() == "A-7 50\n"
