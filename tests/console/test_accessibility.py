import subprocess

import pytest
from filelock import FileLock

from tests.console.moves import press
from tests.console.screens import SIDEWAYS, tour
from tests.console.site import ROOT

AXE = "axe-core@4.14.1"
VIOLATIONS = """async () => (await axe.run({resultTypes: ["violations"]})).violations.flatMap(
    (rule) => rule.nodes.map((node) => `${rule.id}: ${node.html.slice(0, 200)}: ${node.failureSummary}`)
)"""


@pytest.fixture(scope="session")
def axe():
    home = ROOT / ".cache" / AXE
    home.mkdir(parents=True, exist_ok=True)
    script = home / "node_modules" / "axe-core" / "axe.min.js"
    with FileLock(home / "lock"):
        if not script.exists():
            options = ["--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
            subprocess.run(["npm", "install", "--prefix", home, *options, AXE], check=True)
    return script


@pytest.mark.parametrize(
    ("theme", "width"), [("light", 1280), ("dark", 320)], ids=["light on a desktop", "dark on a phone"]
)
def test_axe_finds_no_violation_and_no_screen_scrolls_sideways(new_page, site, axe, theme, width):
    page = new_page(color_scheme=theme, viewport={"width": width, "height": 800})
    page.add_init_script(path=axe)
    faults = []
    for screen in tour(page, site):
        faults += [f"{screen}: {violation}" for violation in page.evaluate(VIOLATIONS)]
        faults += [f"{screen}: scrolls sideways"] if page.evaluate(SIDEWAYS) else []
    assert not faults, "\n".join(faults)


def test_the_theme_follows_the_system_until_another_is_chosen(visit):
    page = visit(color_scheme="dark")

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    dark = background()
    press(page, "Use the light theme")
    page.reload()
    page.get_by_role("button", name="Use the dark theme").wait_for()
    assert background() != dark
