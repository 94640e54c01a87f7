"""The Sphinx extensions of book/_ext, on a book of one tiny chapter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from bs4 import BeautifulSoup

from book._ext.execution_cache import fingerprint

ROOT = Path(__file__).parents[2]
CHAPTER = Path(__file__).with_name("chapter.md").read_text()
FRONT_MATTER = CHAPTER.partition("(ch-demo)=")[0]
NOISY_CHAPTER = FRONT_MATTER + (
    "# Noisy\n\n```{code-cell} ipython3\nimport warnings\nwarnings.warn('Look out')\n```\n"
)
CONTENTS = """
format: jb-book
root: book/index
options: {numbered: 1}
chapters:
  - glob: book/0*
  - glob: book/reference/*
"""


@pytest.fixture(scope="module")
def book(tmp_path_factory):
    root = tmp_path_factory.mktemp("book")
    for folder in ["_ext", "_static"]:
        shutil.copytree(ROOT / "book" / folder, root / "book" / folder)
    (root / "book/reference").mkdir()
    for name in ["_config.yml", "book/references.bib", "book/reference/bibliography.md"]:
        shutil.copy(ROOT / name, root / name)
    (root / "_toc.yml").write_text(CONTENTS)
    (root / "book/index.md").write_text("(start-here)=\n# Start here\n")
    (root / "book/reference/api.md").write_text(FRONT_MATTER + "# API\n\n```{run-times}\n```\n")
    (root / "book/01-tiny.md").write_text(CHAPTER)
    (root / "book/02-noisy.md").write_text(NOISY_CHAPTER)
    return root


def build_page(root, page):
    command = [sys.executable, "-c", "from jupyter_book.cli.main import main; main()"]
    return subprocess.run(
        [*command, "build", root, "--all", "--warningiserror", "--keep-going"],
        env=os.environ | {"BOOK_PAGE": page},
        capture_output=True,
        text=True,
        check=False,
    )


def sources(path):
    return "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells)


def test_one_page_builds_alone_and_gives_readable_notebooks(book):
    result = build_page(book, "book/01-tiny.md")
    assert result.returncode == 0, result.stderr

    teacher = sources(book / "_build/notebooks/teacher/01-tiny.ipynb")
    for text in ["has mean 9.9", "[Rizopoulos, 2012]", r"\tag{1.1}", "Fig. 1.1 Sim", "It is 1.85"]:
        assert text in teacher
    for markup in ["glue", "{cite", "```{", "myst_nb"]:
        assert markup not in teacher

    student = sources(book / "_build/notebooks/student/01-tiny.ipynb")
    assert "Exercise 1.1 (The spread)" in student
    assert "marker.std" not in student
    assert "1.85" not in student

    site = book / "_build/html"
    assert "_sources/book/01-tiny.ipynb" in (site / "book/01-tiny.html").read_text()
    assert sources(site / "_sources/book/01-tiny.ipynb") == teacher


def test_notebooks_keep_their_outputs_when_the_page_comes_from_the_cache(book):
    build_page(book, "book/01-tiny.md")
    assert "Using cached notebook" in build_page(book, "book/01-tiny.md").stdout
    for audience in ["student", "teacher"]:
        assert "image/png" in (book / f"_build/notebooks/{audience}/01-tiny.ipynb").read_text()


def test_a_whole_book_lists_its_run_times_and_links_only_to_notebooks_that_exist(book, tmp_path):
    root = shutil.copytree(
        book, tmp_path / "whole", ignore=shutil.ignore_patterns("02-*", "_build")
    )
    result = build_page(root, "")
    assert result.returncode == 0, result.stderr

    page = BeautifulSoup((root / "_build/html/book/reference/api.html").read_text(), "html.parser")
    rows = [[cell.get_text() for cell in row("td")] for row in page.select("article tbody tr")]
    assert [title for title, _ in rows] == ["1. A tiny chapter", "All"]
    assert rows[0][1].isdigit()
    assert rows[0][1] == rows[1][1]

    assert [path.name for path in root.glob("_build/notebooks/teacher/*")] == ["01-tiny.ipynb"]
    teacher = sources(root / "_build/notebooks/teacher/01-tiny.ipynb")
    assert "the API (in the book)" in teacher


def test_a_warning_in_a_cell_fails_the_build(book):
    result = build_page(book, "book/02-noisy.md")
    assert result.returncode != 0
    assert "stderr was found" in result.stderr


def test_the_cache_key_follows_the_library_and_the_lock_file_but_not_bytecode(tmp_path):
    (tmp_path / "jmlib/__pycache__").mkdir(parents=True)
    keys = []
    for name in ["jmlib/model.py", "jmlib/data.csv", "uv.lock", "jmlib/__pycache__/model.pyc"]:
        (tmp_path / name).write_text("first")
        keys.append(fingerprint(tmp_path))
    assert len(set(keys[:3])) == 3
    assert keys[3] == keys[2]

    (tmp_path / "jmlib/model.py").write_text("edited")
    assert fingerprint(tmp_path) not in keys
