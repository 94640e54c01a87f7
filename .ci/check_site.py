"""Open every page of the built book, offline, at laptop and phone width, and list what is broken.

Usage: python .ci/check_site.py _build/html
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup
from playwright.sync_api import ConsoleMessage, Error, Page

from browser import offline_tab, visit

PHONE = {"width": 375, "height": 700}
DESKTOP = {"width": 1280, "height": 900}
RAW_MARKUP = re.compile(r"\$(?!\d)|\\[A-Za-z]{2,}|\{(?:cite|eq|glue|numref|ref)\b")
# Python puts a line number before a warning. A chapter that shows one on purpose does not.
PYTHON_WARNING = re.compile(r":\d+: \w*Warning: ")
UNFOLD = """() => {
    document.querySelectorAll(".toggle-hidden").forEach(e => e.classList.remove("toggle-hidden"));
    document.querySelectorAll("details").forEach(e => e.open = true);
    document.querySelectorAll(".sd-tab-content").forEach(e => e.style.display = "block");
}"""
CLIPPED = """boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 1)
    .map(box => box.firstElementChild.textContent.trim())"""
SCROLLING_CODE = """blocks => blocks
    .filter(pre => !pre.closest(".cell_output") && pre.scrollWidth > pre.clientWidth)
    .map(pre => pre.textContent.split("\\n").reduce((a, b) => b.length > a.length ? b : a))"""
NO_HINT = """boxes => boxes
    .filter(box => box.scrollWidth > box.clientWidth + 1)
    .filter(box => /auto|scroll/.test(getComputedStyle(box).overflowX))
    .filter(box => box.closest("div.math") || box.querySelector("table"))
    .map(box => box.closest("div.math") ?? box)
    .filter(box => !box.nextElementSibling?.matches(".scroll-hint:not([hidden])"))
    .map(box => box.id || box.textContent.trim().slice(0, 60))"""
NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
CATCH_COPY = """document.addEventListener(
    "copy", () => window.copied = document.activeElement.value ?? getSelection().toString()
)"""
QUERY, ANSWER = "competing risks", "14-real-cohorts.html"
API = "book/reference/api.html"


def solution_problems(tab: Page) -> Iterator[str]:
    """Click on the words of each folded solution's title."""
    for solution in tab.locator(".solution.dropdown").all():
        words = solution.locator("> .admonition-title > :not(button)").or_(
            solution.locator("> .admonition-title")
        )
        words.last.dispatch_event("click")
        if "toggle-hidden" in solution.get_attribute("class"):
            yield f"the title does not open it: {words.first.text_content().strip()}"


def browser_problems(tab: Page, path: Path) -> list[str]:
    """Open a page, and find what shows only once its scripts have run."""
    problems = []

    def logged(message: ConsoleMessage) -> None:
        if message.type in {"error", "warning"}:
            problems.append(f"console: {message.text}")

    def thrown(error: Error) -> None:
        problems.append(f"console: {error.message}")

    tab.on("console", logged)
    tab.on("pageerror", thrown)
    tab.set_viewport_size(DESKTOP)
    visit(tab, path)
    problems += solution_problems(tab)
    tab.evaluate(UNFOLD)
    code = tab.locator("article pre").evaluate_all(SCROLLING_CODE)
    problems += (f"code scrolls at {DESKTOP['width']} px: {line.strip()}" for line in code)
    for screen in (DESKTOP, PHONE):
        tab.set_viewport_size(screen)
        tab.evaluate(NEXT_FRAME)
        boxes = tab.locator("article :is(div, mjx-container)").evaluate_all(NO_HINT)
        problems += (f"no sign that it scrolls at {screen['width']} px: {box}" for box in boxes)
        if (width := tab.evaluate("document.documentElement.scrollWidth")) > screen["width"]:
            problems.append(f"too wide: {width} px on a screen of {screen['width']}")
    problems += (f"cut off: {box}" for box in tab.locator(".admonition").evaluate_all(CLIPPED))
    broken = "images => images.filter(i => !i.naturalWidth).map(i => i.getAttribute('src'))"
    problems += (f"missing image: {src}" for src in tab.locator("img").evaluate_all(broken))
    tab.remove_listener("console", logged)
    tab.remove_listener("pageerror", thrown)
    return problems


def output_problems(html: BeautifulSoup) -> Iterator[str]:
    """Find warnings and errors among the cells' outputs."""
    for output in html.select(".cell_output .output"):
        text = output.get_text().strip()
        if {"stderr", "traceback"} & {*output["class"]} or PYTHON_WARNING.search(text):
            yield f"warning in an output: {text[:200]}"


def maths_problems(html: BeautifulSoup) -> Iterator[str]:
    """Find formulas that MathJax skipped or rejected, and markup left in the prose."""
    for formula in html.select(".math:not(:has(mjx-container))"):
        yield f"unrendered maths: {formula.get_text(strip=True)}"
    for error in html.select("[data-mjx-error]"):
        yield f"bad maths: {error['data-mjx-error']}"
    for text in html.main.find_all(string=RAW_MARKUP):
        if not text.find_parent(["code", "pre", "script", "style", "mjx-container"]):
            yield f"raw markup: {text.strip()}"


def link_problems(page: Path, html: BeautifulSoup, anchors: dict[Path, set[str]]) -> Iterator[str]:
    """Find missing files and anchors, and anything that a page needs the network to show."""
    for tag in html.select("a[href], link[rel=stylesheet], img[src], script[src]"):
        address = tag.get("href") or tag.get("src") or ""
        url = urlsplit(address)
        if url.scheme or url.netloc:
            if tag.name != "a" and url.scheme != "data":
                yield f"needs the network: {address}"
            continue
        target = (page.parent / unquote(url.path)).resolve() if url.path else page
        if not target.is_file():
            yield f"missing file: {address}"
        elif url.fragment and unquote(url.fragment) not in anchors.get(target, ()):
            yield f"missing anchor: {address}"


def navigation_problems(tab: Page, site: Path) -> Iterator[str]:
    """Use the menu, the links to the next and previous pages, and the search."""
    start, first = site / "book/index.html", "**/book/01-*.html"
    for screen in (PHONE, DESKTOP):
        tab.set_viewport_size(screen)
        visit(tab, start)
        try:
            step = "the menu does not lead to chapter 1"
            if screen is PHONE:
                tab.locator("button.primary-toggle:visible").click()
            tab.locator(".bd-links a[href^='01-']").click()
            tab.wait_for_url(first)
            step = "the previous and next pages are not linked"
            tab.locator("a.left-prev").click()
            tab.wait_for_url(start.as_uri())
            tab.locator("a.right-next").click()
            tab.wait_for_url(first)
            step = f"a search for {QUERY!r} does not find {ANSWER}"
            tab.locator(".search-button__button:visible").first.click()
            tab.keyboard.type(f"{QUERY}\n")
            tab.locator(f"ul.search a[href*='{ANSWER}']").first.click()
            tab.wait_for_url(f"**/{ANSWER}*")
        except Error:
            yield f"at {screen['width']} px, {step}"


def numbering_problems(tab: Page, site: Path) -> Iterator[str]:
    """Compare the chapters' numbers in the menu with those of their files."""
    visit(tab, site / "book/index.html")
    for link in tab.locator(".bd-links a.reference").all():
        number, title = re.match(r"\d*", link.get_attribute("href"))[0], link.text_content().strip()
        if number and not title.startswith(f"{int(number)}. "):
            yield f"chapter {int(number)} is listed as {title!r}"


def download_problems(tab: Page, site: Path) -> Iterator[str]:
    """Save chapter 1 with its .ipynb button."""
    page = min(site.glob("book/01-*.html"))
    notebook = site / "_sources/book" / f"{page.stem}.ipynb"
    visit(tab, page)
    try:
        with tab.expect_download() as download:
            tab.locator(".dropdown-download-buttons > button").click()
            tab.locator("a.btn-download-notebook-button").click()
        saved = download.value.suggested_filename, download.value.path().read_text("utf-8")
        if saved != (notebook.name, notebook.read_text("utf-8")):
            yield f"the .ipynb button saves something other than {notebook.name}"
    except Error:
        yield "the .ipynb button saves nothing"


def api_problems(tab: Page, site: Path) -> Iterator[str]:
    """Check that each name is listed at the top and leads to its source, and copy an example."""
    visit(tab, site / API)
    html = BeautifulSoup(tab.content(), "html.parser")
    listed = {link["href"] for link in html.select(".api-names a")}
    for entry in html.select("dl.py > dt[id]"):
        if f"#{entry['id']}" not in listed:
            yield f"{API}: {entry['id']} is not in the list of names"
        is_code = {"class", "exception", "function", "method"} & {*entry.parent["class"]}
        if is_code and not entry.select_one(".viewcode-link"):
            yield f"{API}: {entry['id']} has no link to its source"
    example = tab.locator("div.highlight:has(.gp):has(.go)").first
    tab.evaluate(CATCH_COPY)
    example.hover()
    example.locator("button.copybtn").click()
    copied = tab.evaluate("window.copied") or ""
    output = example.locator(".go").last.text_content()
    if not copied or ">>>" in copied or output in copied.splitlines():
        yield f"{API}: copying an example gives {copied!r}"


def main(site: Path) -> int:
    """Print each problem, and return the exit status."""
    pages = {}
    with offline_tab() as tab:
        for path in [*sorted((site / "book").rglob("*.html")), site / "search.html"]:
            found = browser_problems(tab, path)
            pages[path] = BeautifulSoup(tab.content(), "html.parser"), found
        checks = navigation_problems, numbering_problems, download_problems, api_problems
        problems = [problem for check in checks for problem in check(tab, site)]
    anchors = {
        path: {tag["id"] for tag in html.select("[id]")} for path, (html, _) in pages.items()
    }
    for path in site.glob("_modules/*.html"):
        anchors[path] = set(re.findall(r'id="(L-\d+)"', path.read_text("utf-8")))
    problems += [
        f"{path.relative_to(site)}: {problem}"
        for path, (html, found) in pages.items()
        for problem in (
            *found,
            *maths_problems(html),
            *output_problems(html),
            *link_problems(path, html, anchors),
        )
    ]
    print(*problems, f"{len(pages)} pages opened, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
