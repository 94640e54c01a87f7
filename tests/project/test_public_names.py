"""Tab completion offers what the reference documents, and nothing else."""

import inspect
import re
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import jmlib as jm
from tests.fits import made_up

PAGES = Path(__file__).parents[2] / "book" / "reference"
API = re.findall(r"\.\. auto\w+:: jmlib\.([\w.]+)", (PAGES / "api.md").read_text("utf-8"))
MODULES = [name for name in jm.__all__ if inspect.ismodule(getattr(jm, name))]


def offered(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_every_documented_name_exists():
    assert len(API) > 40
    assert all(reduce(getattr, name.split("."), jm) is not None for name in API)


def test_the_package_offers_only_documented_names():
    assert offered(jm) == {name.split(".")[0] for name in API}


@pytest.mark.parametrize("module", MODULES)
def test_a_public_module_offers_only_documented_names(module):
    text = "".join(page.read_text("utf-8") for page in PAGES.glob("*.md"))
    documented = set(re.findall(rf"\b(?:jm|jmlib)\.{module}\.(?:\w+\.)?(\w+)", text))
    assert set() < offered(getattr(jm, module)) <= documented | set(API)


def test_a_model_a_fit_and_a_simulator_offer_only_documented_members(small_model):
    """The reference shows each member that has a docstring, or is among its class's attributes."""
    model = small_model()
    fit = made_up(model, np.random.default_rng(1).uniform(0.1, 0.3, (2, 10, len(model.parameters))))
    fit.summary(), fit.idata, fit.random_effects(1)  # using it must leave nothing behind
    for thing in (model, fit, jm.simulation.sapit_like("value")):
        kind = type(thing)
        listed = re.findall(r"^(\w+) :", inspect.getdoc(kind).partition("Attributes\n")[2], re.M)
        documented = {name for name in offered(kind) if vars(kind)[name].__doc__}
        assert offered(thing) == documented | set(listed)
        assert offered(thing).isdisjoint({"spec", "observed", "posterior", "coordinates", "values"})
