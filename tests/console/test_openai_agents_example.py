"""examples/openai_agents as its README tells it, from the installed wheel, with a stand-in for the provider."""

import json
import os
import shutil
import subprocess
import sys

from playwright.sync_api import expect

from tests.agents.models.conftest import provider  # noqa: F401
from tests.console.moves import card, confirm_edit, field, press
from tests.console.site import OWNER, ROOT, Site, until

EXAMPLE = ROOT / "examples" / "openai_agents"


def response(**item):
    return {"response": {"id": "resp_1", "output": [{"id": "item_1", **item}]}}


def calling(name, **args):
    return response(type="function_call", call_id=name, name=name, arguments=json.dumps(args))


def test_three_lines_give_an_openai_agents_program_approvals(installed, new_page, provider, tmp_path):  # noqa: F811
    program = (EXAMPLE / "support.py").read_text()
    ours = [line for line in program.splitlines()[1:] if "sayso" in line]
    assert len(ours) == 3 and all(line.endswith("# added") for line in ours)

    site = Site(installed, tmp_path)
    shutil.copy(EXAMPLE / "sayso.toml", tmp_path)
    (tmp_path / "support.py").write_text(program.replace("http://127.0.0.1:8000", site.url))
    text = {"type": "output_text", "text": "Refunded 50.", "annotations": []}
    provider.replies += [calling("get_order", order="A-7"), calling("refund", order="A-7", amount=500)]
    provider.replies += [response(type="message", role="assistant", status="completed", content=[text])]
    settings = os.environ | {"PYTHONPATH": str(installed), "OPENAI_BASE_URL": provider.url}
    token = site.sayso("token", "create", "support-program", "--role", "caller")
    settings |= {"OPENAI_API_KEY": "none", "SAYSO_TOKEN": token}
    site.start()
    running = subprocess.Popen(
        [sys.executable, "support.py"], cwd=tmp_path, env=settings, stdout=subprocess.PIPE
    )
    try:
        [pause] = until(lambda: site.get("/pauses")["items"], seconds=200)
        page = new_page()
        page.goto(f"{site.url}/#token={OWNER}&pause={pause['id']}")
        expect(card(page, "refund")).to_contain_text("Refund order A-7.")
        press(page, "Edit")
        field(page, "amount").fill("50")
        confirm_edit(page)
        assert running.communicate()[0] == b"Refunded 50.\n"
        page.close()
    finally:
        running.kill()
        site.stop()
    assert (tmp_path / "refunds.txt").read_text() == "A-7 50\n"
    assert "A reviewer changed" in provider.requests[-1]["input"][-1]["output"]
