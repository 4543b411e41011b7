import asyncio
import shutil
from pathlib import Path

import tomlkit
from mcp import Client, StdioServerParameters

from sayso import Runtime
from tests.gateway.conftest import command, ledger_of, next_pause, sayso, text
from tests.tools import servers

EXAMPLE = Path(__file__).parents[2] / "examples" / "filesystem_gateway"


async def test_the_filesystem_example_does_what_its_readme_says(tmp_path):
    home = shutil.copytree(EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns(".sayso"))
    settings = tomlkit.loads((home / "sayso.toml").read_text())
    _, package, *folders = settings["mcp"]["files"]["args"]
    assert package in servers.PINNED  # so the copy that is installed can stand in for npx
    settings["mcp"]["files"].update(command="node", args=[servers.script("server-filesystem"), *folders])
    (home / "sayso.toml").write_text(tomlkit.dumps(settings))
    shopping = home / "notes" / "shopping.md"
    eggs = {"path": str(shopping), "edits": [{"oldText": "- milk", "newText": "- milk\n- eggs"}]}

    async with (
        Client(StdioServerParameters(**command(home / "sayso.toml"))) as client,
        Runtime(db=ledger_of(home)) as runtime,
    ):
        assert "bread" in text(await client.call_tool("read_text_file", {"path": str(shopping)}))
        assert "Only Markdown" in text(
            await client.call_tool("write_file", {"path": "run.sh", "content": ""})
        )
        assert "+- eggs" in text(await client.call_tool("edit_file", eggs | {"dryRun": True}))

        held = asyncio.create_task(client.call_tool("edit_file", eggs))
        pause = await next_pause(runtime)
        assert "eggs" not in shopping.read_text()
        await asyncio.to_thread(sayso, home, "approve", pause.id)
        assert not (await held).is_error
    assert shopping.read_text().count("eggs") == 1
