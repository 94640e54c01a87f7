"""The arrays that a fit samples, whose quadrature is coarser than that of log_likelihood."""

import numpy as np
import pytest

from jmlib.inference.evaluator import Assembly
from jmlib.kernel.jobs import Integrator
from jmlib.model.priors.coordinates import as_draws, checked_values
from tests.model.cases import CASES, HANDFUL


def as_draw(case, parameters):
    return as_draws(case.model.spec, checked_values(case.model.spec, parameters)[None])


def refined(case):
    """Return the arrays as a fit would have them, and the lanes of the handful of subjects."""
    assembly = Assembly(case.model.spec, *case.model.observed)
    assembly.refine(as_draw(case, case.parameters))
    return assembly, assembly.slot[case.model.observed.cohort.listed][HANDFUL]


@pytest.mark.parametrize("name", CASES)
def test_hazards_match_the_oracle_at_given_effects(name):
    case = CASES[name]
    spec, oracle, (assembly, lanes) = case.model.spec, case.oracle, refined(case)
    b = np.random.default_rng(0).multivariate_normal(np.zeros(spec.size), oracle.covariance, 20)
    ordered = b[:, np.argsort([spec.effects[label] for label in oracle.effects])]
    effects = np.linalg.solve(spec.shear, ordered.T).T[None, :, None].repeat(len(assembly.axes), 2)
    theta, hazard = as_draw(case, case.parameters).theta, assembly.data.hazard
    integral, less_event = (
        assembly.cumulative(packed, theta, effects)[0, :, 0][..., lanes]
        for packed in (hazard._replace(event=np.zeros_like(hazard.event)), hazard)
    )
    for k, id in enumerate(HANDFUL):
        subject = oracle[id]
        expected = [subject.cumulative_hazard(c, subject.row["followup"])(b) for c in oracle.causes]
        np.testing.assert_allclose(integral[..., k], expected, rtol=1e-3)
        # An estimated scale is interpolated from a table; every other term is computed directly.
        tabulated = any(term.startswith("scale(") for _, term in case.parameters)
        np.testing.assert_allclose(
            (integral - less_event)[..., k].sum(axis=0),
            subject.outcome(b) + sum(expected),
            atol=1e-3 if tabulated else 1e-7,
        )


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.delayed])
@pytest.mark.parametrize("stretch", [1, 1.2], ids=["where it was aimed", "at another draw"])
def test_the_rule_for_delayed_entry_gives_the_chance_of_reaching_it(name, stretch):
    case = CASES[name]
    (assembly, lanes), parameters = refined(case), dict(case.parameters)
    first_term = next(key for key in parameters if key[0] == "event")
    parameters[first_term] *= stretch
    parameters["random effects", f"sd({case.oracle.effects[-1]})"] *= stretch ** (not case.shift)
    draw, data = as_draw(case, parameters), assembly.data
    ignoring = data._replace(entry=data.entry._replace(weight=data.entry.weight[:0]))
    effects = np.zeros((len(assembly.axes), data.effects))
    without, allowing = (
        Integrator(d, draw).conditional_at(draw, effects) for d in (ignoring, data)
    )
    expected = [case.oracle_at(parameters)[id].log_entry for id in HANDFUL]
    np.testing.assert_allclose((without - allowing)[lanes], expected, atol=5e-3)


def test_only_delayed_entry_pays_for_its_rule():
    assembly, _ = refined(CASES["weibull 1.3"])
    assert len(assembly.data.entry.weight) == 0
