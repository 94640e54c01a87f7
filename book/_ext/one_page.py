"""Build only the page that the environment variable ``BOOK_PAGE`` names (``make page``).

Every other page shrinks to its headings. It is not executed, and links to it still resolve.
"""

import os
import re

from sphinx.application import Sphinx
from sphinx.errors import ExtensionError

KEPT_WHOLE = {"book/glossary", "book/reference/bibliography"}  # terms and citations lead to these
FENCED_BLOCK = re.compile(r"^(`{3,}).*?^\1$", re.MULTILINE | re.DOTALL)
HEADING = re.compile(r"^(?:\(\S+\)=\n+)?#+ .*$", re.MULTILINE)


def outline(text: str) -> str:
    """Keep the headings of a MyST page, with their labels."""
    return "\n\n".join(HEADING.findall(FENCED_BLOCK.sub("", text)))


def setup(app: Sphinx) -> None:
    """Register the extension."""
    page = os.environ.get("BOOK_PAGE", "").removesuffix(".md")

    def shrink_other_pages(app: Sphinx, docname: str, source: list[str]) -> None:
        if page not in app.env.found_docs:
            raise ExtensionError(f"{page} is not among the pages of _toc.yml")
        if docname not in {page, *KEPT_WHOLE}:
            source[0] = outline(source[0])

    if page:
        app.connect("source-read", shrink_other_pages)
