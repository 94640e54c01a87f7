"""Write each executed page as an ordinary Jupyter notebook.

The page's download button and ``_build/notebooks/teacher`` get the whole chapter;
``_build/notebooks/student`` gets an empty cell in place of each solution.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import nbformat
from docutils import nodes
from jupyter_cache import get_cache
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from sphinx.application import Sphinx
from sphinx_exercise.nodes import solution_node

from plain_markdown import PlainMarkdown, is_chapter


def is_code_cell(node: nodes.Node) -> bool:
    """Say whether a node is a code cell with its outputs."""
    return isinstance(node, nodes.container) and node.get("nb_element") == "cell_code"


def page_cells(
    node: nodes.Element, executed: nbformat.NotebookNode, markdown: PlainMarkdown, solutions: bool
) -> Iterator[nbformat.NotebookNode]:
    """Yield the cells for a node. Cells that the page hides altogether are not in its doctree."""
    if is_code_cell(node):
        cell = executed.cells[node["cell_index"]]
        yield new_code_cell(cell.source, outputs=cell.outputs, execution_count=cell.execution_count)
        for caption in node.findall(nodes.caption):
            yield new_markdown_cell(markdown.block(caption))
    elif isinstance(node, solution_node) and not solutions:
        yield new_code_cell("# Your solution")
    elif isinstance(node, nodes.document | nodes.section) or node.next_node(is_code_cell):
        for child in node.children:
            yield from page_cells(child, executed, markdown, solutions)
    elif text := markdown.block(node):
        yield new_markdown_cell(text)


def reference_cells(doctree: nodes.document) -> list[nbformat.NotebookNode]:
    """List the works that a page cites, which the site keeps on a page of their own."""
    links = doctree.findall(nodes.reference)
    works = {link["reftitle"] for link in links if "bibliography.html#id" in link.get("refuri", "")}
    lines = ["## References", "", *(f"- {work}" for work in sorted(works))]
    return [new_markdown_cell("\n".join(lines))] if works else []


def with_outputs(app: Sphinx, name: str) -> nbformat.NotebookNode:
    """Read a page's notebook, which MyST-NB writes without outputs when they were cached."""
    config = app.env.mystnb_config
    notebook = nbformat.read(Path(config.output_folder, name), as_version=4)
    with suppress(KeyError):  # a page that failed is not cached
        _, notebook = get_cache(config.execution_cache_path).merge_match_into_notebook(notebook)
    return notebook


def write_notebooks(
    app: Sphinx, docname: str, template: str, context: dict[str, Any], doctree: nodes.document
) -> None:
    """Write a chapter's notebooks, and offer the whole one for download."""
    if not is_chapter(app.env, docname):
        return
    name = f"{docname}.ipynb"
    executed = with_outputs(app, name)
    markdown = PlainMarkdown(app.env, docname)
    sets, download = app.outdir.parent / "notebooks", app.outdir / "_sources" / name
    for path, solutions in [
        (download, True),
        (sets / "teacher" / Path(name).name, True),
        (sets / "student" / Path(name).name, False),
    ]:
        cells = [*page_cells(doctree, executed, markdown, solutions), *reference_cells(doctree)]
        notebook = new_notebook(cells=cells, metadata={"kernelspec": executed.metadata.kernelspec})
        path.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, path)
    arguments = json.dumps([download.name, download.read_text(encoding="utf-8")])
    Path(f"{download}.js").write_text(f"saveNotebook(...{arguments});")  # see book.js
    context["ipynb_source"] = name


def setup(app: Sphinx) -> None:
    """Register the extension ahead of the theme, which draws the download button."""
    app.connect("html-page-context", write_notebooks, priority=400)
