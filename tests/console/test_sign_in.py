import subprocess
import threading
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import uvicorn
from fastapi import FastAPI
from playwright.sync_api import expect

import sayso
from sayso.server import Oidc
from tests.console.moves import approve, card, press
from tests.console.site import free_port, until
from tests.effects import Effects
from tests.server.harness import shop
from tests.tools.servers import node_modules


@pytest.fixture(scope="module")
def console(tmp_path_factory):
    """The address of a console that is mounted under a path, and that of a pause for finance."""
    folder, port, provider_port = tmp_path_factory.mktemp("sign-in"), free_port(), free_port()
    url = f"http://127.0.0.1:{port}/tools/approvals/"
    runtime, pauses = sayso.Runtime([shop(Effects(folder / "effects"))], db=folder / "ledger.db"), []

    @asynccontextmanager
    async def lifespan(_):
        async with runtime:
            run = await runtime.start("shop", '["refund", {"amount": 500}]')
            pauses.extend((await runtime.wait(run.id)).pauses)
            yield

    oidc = Oidc(
        f"http://127.0.0.1:{provider_port}",
        "sayso",
        client_id="console",
        client_secret="a secret+/:",
        name_claim="email",
        roles={"start": "*", "review": "finance"},
    )
    host = FastAPI(lifespan=lifespan)
    host.mount("/tools/approvals", sayso.server.app(runtime, authenticate=oidc))
    server = uvicorn.Server(
        uvicorn.Config(host, port=port, log_config=None, ws="none", timeout_graceful_shutdown=1)
    )
    script, modules = Path(__file__).with_name("provider.mjs"), node_modules("oidc-provider@9.16.1")
    with subprocess.Popen(
        ["node", script, modules, str(provider_port), url], stdout=subprocess.PIPE
    ) as provider:
        (serving := threading.Thread(target=server.run)).start()
        try:
            assert b"listening\n" in provider.stdout, "the provider did not start"
            until(lambda: server.started)
            yield url, f"{url}#/inbox/{pauses[0].id}"
        finally:
            provider.kill()
            server.should_exit = True
            serving.join()


def sign_in(page, user):
    press(page, "Sign in with 127.0.0.1")
    page.get_by_label("User").fill(user)
    page.keyboard.press("Enter")


def test_a_link_to_a_pause_survives_the_sign_in_and_nothing_outlasts_the_sign_out(console, new_page):
    _, link = console
    page = new_page()
    page.goto(link)
    sign_in(page, "finance")
    expect(card(page)).to_contain_text("Refund over $100")
    assert page.url == link
    approve(page)
    expect(page.get_by_text("Approved by finance@example.com").first).to_be_visible()

    press(page, "Sign out")
    sign_in(page, "customer")
    expect(page.locator(".me")).to_have_text("customer@example.com")
    expect(page.get_by_text("finance@example.com")).to_have_count(0)
    assert "finance" not in page.evaluate("JSON.stringify([localStorage, sessionStorage])")


def test_a_sign_in_that_fails_says_why(console, new_page):
    url, link = console
    page = new_page(viewport={"width": 320, "height": 640})
    page.goto(f"{url}?code=stale&state=stale")
    expect(page.get_by_role("alert")).to_contain_text("not started in this tab")
    page.goto(link)
    for user, cause in [("nobody", "access_denied"), ("unverified", "email address is not verified")]:
        sign_in(page, user)
        expect(page.get_by_role("alert")).to_contain_text(cause)
        assert page.url == link

    finish = {"redirect_uri": url, "code": "stale", "verifier": "v" * 43, "nonce": "n"}
    refused = httpx2.post(f"{url}sign-in/finish", json=finish, trust_env=False)
    assert (refused.status_code, "invalid_grant" in refused.text) == (403, True)
