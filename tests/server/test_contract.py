"""The OpenAPI document: clients are built on it, and no request that it describes breaks the server."""

import asyncio
import os
import sys
from pathlib import Path

import sayso

SNAPSHOT = Path(__file__).with_name("surface.txt")


def surface(document):
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            parameters = " ".join(each["name"] for each in operation.get("parameters", []))
            yield f"{method.upper()} {path} ({parameters}) -> {' '.join(sorted(operation['responses']))}"
    for name, schema in document["components"]["schemas"].items():
        required = schema.get("required", [])
        yield f"{name}: {' '.join(field + '?' * (field not in required) for field in schema['properties'])}"


def test_routes_and_json_fields_are_those_of_the_snapshot():
    """Add to the snapshot with UPDATE_DOCS=1. Whatever leaves it breaks somebody's client."""
    lines = list(surface(sayso.server.app(sayso.Runtime()).openapi()))
    if os.environ.get("UPDATE_DOCS"):
        SNAPSHOT.write_text("\n".join(lines) + "\n")
    assert lines == SNAPSHOT.read_text().splitlines()


async def test_generated_requests_cause_no_5xx_and_get_documented_answers(site, tmp_path):
    run = await site["customer-1"].start("cancel", {"order": "A"})
    # Real ids and a real agent, or nearly every request would stop at 404.
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries]
        ids.values = ["{run["id"]}", "{run["thread"]}", "{run["pauses"][0]["id"]}"]
        agents.values = ["shop"]
        inputs.values = ["hi"]
        [parameters]
        "path.id" = {{ dictionary = "ids", probability = 0.9 }}
        "body.agent" = {{ dictionary = "agents", probability = 0.9 }}
        "body.input" = {{ dictionary = "inputs", probability = 0.7 }}
        "query.wait" = 0
        """
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{site.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {site.tokens['admin']}", "--checks", checks),
        *(
            "--seed",
            "1",
            "--max-examples",
            os.environ.get("SAYSO_FUZZ_EXAMPLES", "15"),
            "--phases",
            "fuzzing",
        ),
        *(
            "--exclude-path",
            "/api/events",
            "--generation-database",
            "none",
            "--no-color",
        ),  # a stream never ends
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()
    assert len(await site.runtime.runs()) > 1, "no generated request got as far as starting a run"
