from shutil import which

import pytest
from filelock import FileLock
from playwright.sync_api import expect, sync_playwright

from tests.console.site import Site, install_wheel
from tests.tools.servers import node_modules

QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
# The address bar's pop-ups and a spare renderer cost each new profile over a second. Chromium takes only the
# last such list, so the rest repeats what matters in Playwright's own.
UNUSED = (
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,SpareRendererForSitePerProcess,"
    "AimEnabled,AvoidCorsURLLoaderRestartOnRedirect,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "DestroyProfileOnBrowserClose,HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
AXE = "axe-core@4.14.1"
PATIENCE_MS = 30_000

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def installed(tmp_path_factory, worker_id):
    """The folder in which the wheel is installed. The first test process to ask builds it for all."""
    own = tmp_path_factory.getbasetemp()
    folder = (own if worker_id == "master" else own.parent) / "wheel"
    with FileLock(f"{folder}.lock"):
        if not (folder / "site").exists():
            install_wheel(folder)
    return folder / "site"


@pytest.fixture(scope="session")
def _running_site(installed, tmp_path_factory):
    if not which("npm"):
        pytest.fail("The console's tests need Node.js and npm. Run scripts/install-test-programs.")
    node_modules()  # for the filesystem server
    site = Site(installed, tmp_path_factory.mktemp("site"))
    site.start()
    yield site
    site.stop()


@pytest.fixture(scope="session")
def axe():
    return node_modules(AXE) / "axe-core" / "axe.min.js"


@pytest.fixture
def site(_running_site):
    _running_site.tidy()
    return _running_site


# Not for the session: Playwright holds this thread's event loop, which other modules' async tests need.
@pytest.fixture(scope="module")
def browser():
    if not (chromium := which("chromium") or which("chromium-browser") or which("google-chrome")):
        pytest.fail("The console's tests need Chromium on PATH. Run scripts/install-test-programs.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", UNUSED, *QUIET])


@pytest.fixture
def new_page(browser):
    """Opens a page in a browser profile of its own. A script error, or a request to another host, fails the test."""
    contexts, faults = [], []

    def note_message(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:", "data:")):
            faults.append(f"requested {request.url}")

    def new_page(**options):
        contexts.append(context := browser.new_context(reduced_motion="reduce", **options))
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", note_message)
        context.on("request", note_request)
        return context.new_page()

    yield new_page
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture
def visit(site, new_page):
    """Opens the console through a sign-in link, at a pause if one is given."""

    def visit(pause=None, *, who="owner", **options):
        page = new_page(**options)
        page.goto(f"{site.url}/#token={site.token(who)}" + (f"&pause={pause['id']}" if pause else ""))
        expect(page.get_by_role("article" if pause else "navigation")).to_be_visible()
        return page

    return visit
