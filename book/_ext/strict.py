"""Decide whether a draw that fell differently fails the build: only if ``BOOK_STRICT`` is set.

Hidden assertions tie the prose to the outputs, and samplers warn on stderr. Either can happen by
chance on another processor, so a reader's build reports them and goes on. Any other error fails it.

Both kinds of build execute a page in the same way, and both faults stay in its cached outputs.
So a strict build finds them, whichever build filled the cache.
"""

import os
import re
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.environment import BuildEnvironment
from sphinx.util import logging

from notebooks import with_outputs

FAILED = re.compile(r"Failed assertion: .*")  # as kernel_startup.py writes it
logger = logging.getLogger(__name__)


def is_strict() -> bool:
    """Say whether this is an author's build, or that of CI."""
    return os.environ.get("BOOK_STRICT", "") not in {"", "0"}


def configure(app: Sphinx, config: Config) -> None:
    """Show stderr or warn of it. A reader's build may ignore warnings, so an error stops it."""
    os.environ["PYTHONSTARTUP"] = str(Path(__file__).with_name("kernel_startup.py"))
    config.nb_output_stderr = "warn" if is_strict() else "show"
    config.nb_execution_raise_on_error = not is_strict()


def report(app: Sphinx, env: BuildEnvironment) -> None:
    """List the assertions that failed, in hidden cells too."""
    for docname in sorted(name for name, page in env.metadata.items() if "kernelspec" in page):
        cells = with_outputs(app, f"{docname}.ipynb").cells
        streams = (output.get("text", "") for cell in cells for output in cell.get("outputs", ()))
        for failure in FAILED.findall("\n".join(streams)):
            if is_strict():
                logger.warning(failure, location=docname)
            else:
                logger.info(f"{docname}: the prose may not match your draws. {failure}")


def setup(app: Sphinx) -> None:
    """Register the extension."""
    app.connect("config-inited", configure)
    app.connect("env-updated", report)
