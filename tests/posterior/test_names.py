"""Names that ArviZ, PyMC or xarray would take for their own."""

import numpy as np
import pytest

import jmlib as jm
from jmlib.posterior.summaries import variables
from tests.fits import made_up


def unsampled(model):
    values = np.random.default_rng(1).uniform(0.1, 0.3, (2, 10, len(model.parameters)))
    statistics = {"diverging": np.zeros((2, 10), bool)}
    return made_up(model, values, statistics)


def test_only_a_name_that_is_taken_changes():
    parts = ["event_term", "a b", "a_b", "random_effects", "chain", "event", "random effects"]
    assert variables([(part, "x") for part in parts]) == {
        "event_term_part": [0],
        "a_b_part": [1],
        "a_b": [2],
        "random_effects_part": [3],
        "chain_part": [4],
        "event": [5],
        "random_effects": [6],
    }


@pytest.mark.parametrize(
    ("marker", "cause"),
    [("chain", "draw"), ("whitened", "log_posterior"), ("baseline_term", "random_effects")],
)
def test_every_part_is_in_idata_and_in_pymc(marker, cause, small_model):
    model = small_model(
        marker=jm.Marker("log(bili) ~ year + (1 | id)", name=marker),
        event={cause: f"Surv(followup, died) ~ value({marker})"},
    )
    fit = unsampled(model)
    posterior, names = fit.idata.posterior, [f"{marker}_part", f"{cause}_part"]
    assert set(posterior.data_vars) == {*names, "random_effects", "baseline"}
    for name, part in zip(names, (marker, cause), strict=True):
        np.testing.assert_array_equal(posterior[name].to_numpy().reshape(20, -1), fit.draws()[part])
    assert {each.name for each in model.to_pymc().deterministics} == set(posterior.data_vars)


def with_id(name, small_model):
    tables = {
        k: getattr(small_model, k).rename(columns={"id": name}) for k in ("visits", "subjects")
    }
    return unsampled(small_model(marker=f"log(bili) ~ year + (year | {name})", id=name, **tables))


@pytest.mark.parametrize("residuals", [jm.checks.marker_residuals, jm.checks.event_residuals])
def test_residuals_keep_an_id_column_named_draw_apart_from_the_draws(residuals, small_model):
    found, expected = (residuals(with_id(name, small_model), draws=2) for name in ("draw", "id"))
    assert found.equals(expected.rename(columns={"id": "subject"}))
    if "residual" in found:
        assert jm.checks.serial_correlation(found).equals(jm.checks.serial_correlation(expected))


@pytest.mark.parametrize("name", ["chain", "draw", "effect", "time"])
def test_an_id_column_may_have_any_name(name, small_model):
    fit, usual = with_id(name, small_model), unsampled(small_model())
    for ask in (lambda fit: fit.random_effects(3), lambda fit: fit.trajectories([1, 2], draws=3)):
        found, expected = ask(fit), ask(usual)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(
            found["subject" if name in expected.dims else name], expected["id"]
        )
