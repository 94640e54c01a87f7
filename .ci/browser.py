"""The installed Chromium, cut off from the network. CHROMIUM names it, if not ``chromium``."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import which

from playwright.sync_api import Page, sync_playwright


@contextmanager
def offline_tab() -> Iterator[Page]:
    """Open an empty tab."""
    name = os.environ.get("CHROMIUM", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=which(name) or name)
        yield browser.new_page(offline=True)


def visit(tab: Page, path: Path) -> None:
    """Open a file, and wait until its maths is set."""
    tab.goto(path.as_uri())
    tab.evaluate("async () => { await window.MathJax?.startup?.promise; }")
