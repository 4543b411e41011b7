import pytest

from tests.console.moves import press
from tests.console.screens import faults_on, tour


@pytest.mark.parametrize(
    ("theme", "width"), [("light", 1280), ("dark", 320)], ids=["light on a desktop", "dark on a phone"]
)
def test_axe_finds_no_violation_and_no_screen_scrolls_sideways(new_page, site, axe, theme, width):
    page = new_page(color_scheme=theme, viewport={"width": width, "height": 800})
    page.add_init_script(path=axe)
    faults = [fault for screen in tour(page, site) for fault in faults_on(page, screen)]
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
