"""A report in Debian's Chromium."""

import shutil
from contextlib import contextmanager
from types import SimpleNamespace

from playwright.sync_api import sync_playwright


@contextmanager
def opened(path, fragment="", script=None, **options):
    """Gives the page, with all that it has requested and every error, message and dialog. `script` runs first."""
    assert shutil.which("chromium"), "The test needs chromium on the PATH."
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet).new_page(**options)
        seen = SimpleNamespace(problems=[], requests=[])
        page.on("console", lambda message: seen.problems.append(message.text))
        for event in ("pageerror", "dialog"):
            page.on(event, lambda problem: seen.problems.append(problem))
        page.on("request", lambda request: seen.requests.append(request.url))
        if script:
            page.add_init_script(script)
        visit(page, path, fragment)
        yield page, seen


def visit(page, path, fragment=""):
    """Loads the report anew."""
    page.goto("about:blank")
    page.goto(path.as_uri() + fragment)
    page.wait_for_selector("#count:has-text('Matching')")


def saved(page, button, path):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path)
    return path


def matching(page):
    return int(page.inner_text("#count").rpartition(" ")[2].replace(",", ""))
