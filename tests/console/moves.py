"""What a person does in the console."""

from playwright.sync_api import expect


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def field(page, name):
    return page.get_by_label(name, exact=True)


def open_page(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()


def pick(page, agent):
    field(page, "Agent").select_option(agent)
    expect(page.get_by_role("heading", name=agent, exact=True)).to_be_visible()


def send(page, text):
    field(page, "Message").fill(text)
    field(page, "Message").press("Enter")


def card(page, name=None):
    return page.get_by_role("article", name=name and f"Pause on {name}")


def read(page):
    """Looks at the screen for long enough that a key may decide."""
    page.wait_for_timeout(650)
    expect(page.locator(".card[aria-busy=true], .actions [aria-disabled=true]")).to_have_count(0)


def rows(page):
    return page.get_by_role("list", name="Pauses").get_by_role("link")


def approve(page, name=None):
    press(card(page, name), "👍 Approve")


def confirm_edit(page):
    press(page, "Review changes")
    press(page, "Approve with changes")


def answer(page):
    return page.locator(".answer").last
