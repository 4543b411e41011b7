import ast
import inspect

from tests.adapters.frameworks.scripts import manual


async def test_the_examples_for_adk_and_strands_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Strands makes a client for its default model, which would otherwise look for credentials.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "none")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "none")
    names = {"__name__": __name__}
    adk, strands = manual("apart")
    for code in (manual("")[0], adk, strands):
        outcome = eval(compile(code, "adapters.md", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(outcome):
            await outcome
