"""Headless Chromium at a desktop's and a phone's width, and the check that every page must pass.

A test that takes `tab` runs once at each width. With SCREENSHOTS set to a folder, `check_page` saves a picture there.
"""

import os
import re
import shutil
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.missing import missing

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 375, "height": 700}}
PATIENCE_MS = 60_000
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_REPORT_VIOLATIONS = """
document.addEventListener("securitypolicyviolation", event => {
    reportError(new Error(`The content policy's ${event.violatedDirective} refused ${event.blockedURI}`));
});
"""
_RUN_AXE = """async () => {
    const {violations} = await axe.run({resultTypes: ["violations"], preload: false});
    return violations.flatMap(rule => rule.nodes.map(node => `${rule.id}: ${node.html} ${node.failureSummary}`));
}"""


@pytest.fixture(scope="module")
def browser():
    """It lasts for one module, because no async test can run while Playwright has this thread's event loop."""
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, _PROGRAMS)), None)
    if program is None:
        missing("Chromium is not installed.")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=_QUIET)


@pytest.fixture(params=SIZES)
def tab(request, browser):
    """A page with no cookies, at each width in turn."""
    with opened(browser, request.param) as page:
        yield page


@contextmanager
def opened(browser, size, **options):
    """A page at one of SIZES. `options` are Playwright's for a context, such as `color_scheme`."""
    with browser.new_context(viewport=SIZES[size], **options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.add_init_script(_REPORT_VIOLATIONS)
        yield context.new_page()


def check_page(page):
    """The page passes axe and does not overflow sideways, and no script failed or broke the content policy."""
    try:
        from axe_playwright_python.base import AXE_SCRIPT
    except ImportError:
        missing("axe is not installed. It comes with the extra `dev`.")
    page.wait_for_load_state()
    width = page.viewport_size["width"]
    if folder := os.environ.get("SCREENSHOTS"):
        name = re.sub(r"\W+", "-", "?".join(urlsplit(page.url)[2:4])).strip("-") or "home"
        page.screenshot(path=Path(folder) / f"{name[:80]}-{width}.png", full_page=True, caret="initial")
    assert page.evaluate("document.documentElement.scrollWidth") <= width, f"{page.url} is wider than the window"
    page.evaluate(AXE_SCRIPT)
    violations = page.evaluate(_RUN_AXE)
    assert not violations, "\n".join([f"{page.url} does not pass axe:", *violations])
    assert not page.page_errors(), f"{page.url} raised {page.page_errors()}"
