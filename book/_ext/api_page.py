"""For the API page: a link from each name to its source, and the ``api-names`` directive.

sphinx.ext.viewcode does not link inherited methods, and most of those of a fit are inherited.
"""

import inspect
import pkgutil
from collections.abc import Iterator
from types import ModuleType

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective
from sphinx.util.nodes import make_refnode


class Names(nodes.General, nodes.Element):
    """Stands for the list of names until the whole page has been read."""


class ApiNames(SphinxDirective):
    """Mark the list's place."""

    def run(self) -> list[nodes.Node]:
        """Return the placeholder."""
        return [Names()]


def signatures(node: nodes.Element) -> list[addnodes.desc_signature]:
    """Find the heading of everything documented inside a node."""
    return [each for each in node.findall(addnodes.desc_signature) if each["ids"]]


def list_names(app: Sphinx, doctree: nodes.document, docname: str) -> None:
    """List each section of the page with the names in it."""
    for place in list(doctree.findall(Names)):
        listing = nodes.definition_list(classes=["api-names"])
        for section in place.parent.children:
            if isinstance(section, nodes.section):
                line = nodes.paragraph()
                for each in signatures(section):
                    name = nodes.literal(text=each["fullname"].rpartition(".")[2])
                    line += [nodes.reference("", "", name, refid=each["ids"][0]), nodes.Text(" ")]
                term = nodes.term(text=section[0].astext())
                listing += nodes.definition_list_item("", term, nodes.definition("", line))
        place.replace_self(listing)


def source_page(module: ModuleType) -> str:
    """Name the page that shows a module."""
    return f"_modules/{module.__name__}"


def definition(name: str) -> tuple[ModuleType, int] | None:
    """Find the module and the line that define a class, function or property, but not a value."""
    try:
        found = pkgutil.resolve_name(name)
        found = inspect.unwrap(getattr(found, "fget", None) or getattr(found, "func", found))
        return inspect.getmodule(found), inspect.getsourcelines(found)[1]
    except (AttributeError, TypeError):
        return None


def setup(app: Sphinx) -> None:
    """Register the extension."""
    linked: set[ModuleType] = set()

    def link_sources(app: Sphinx, doctree: nodes.document, docname: str) -> None:
        for each in signatures(doctree):
            if place := definition(f"{each['module']}:{each['fullname']}"):
                module, line = place
                linked.add(module)
                label = nodes.inline(text="[source]", classes=["viewcode-link"])
                page = source_page(module)
                each.append(make_refnode(app.builder, docname, page, f"L-{line}", label))

    def source_pages(app: Sphinx) -> Iterator[tuple[str, dict[str, str], str]]:
        highlight = app.builder.highlighter.highlight_block
        for module in linked:
            code = highlight(inspect.getsource(module), "python", linespans="L")
            body = f'<h1>{module.__name__}</h1><div class="source">{code}</div>'
            yield source_page(module), {"title": module.__name__, "body": body}, "page.html"

    app.add_directive("api-names", ApiNames)
    app.connect("doctree-resolved", list_names)
    app.connect("doctree-resolved", link_sources)
    app.connect("html-collect-pages", source_pages)
