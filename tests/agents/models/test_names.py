"""The models that the manual, the starter and the error messages suggest."""

import re
from pathlib import Path

from sayso.agents.models import resolve
from sayso.policy.prices import measure

ROOT = Path(__file__).parents[3]


def test_every_suggested_model_is_current_and_has_a_price():
    files = [
        ROOT / "README.md",
        *ROOT.glob("docs/**/*.md"),
        *ROOT.glob("examples/*/*.md"),
        *ROOT.glob("src/**/*.py"),
    ]
    pattern = r"\b(anthropic|openai|google):((?:claude|gpt|gemini)-[\w.-]*\w)"
    names = {each for file in files for each in re.findall(pattern, file.read_text(encoding="utf-8"))}
    assert {provider for provider, _ in names} == {"anthropic", "openai", "google"}
    for provider, name in names:
        profile = resolve({"name": f"{provider}:{name}", "api_key": "none"}).profile
        assert profile and profile.get("status") != "deprecated", name
        assert not measure({"input_tokens": 1}, model=name, provider=provider, prices={}).unpriced, name
