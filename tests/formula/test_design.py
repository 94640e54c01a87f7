"""Term algebra, factor coding and spline bases against R, and all that a formula may not do."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jmlib as jm
from jmlib.data.cohort import Cohort
from jmlib.formula import design as design_module
from jmlib.formula.design import Design
from jmlib.formula.syntax import expand, parse

R_DESIGNS = json.loads(Path(__file__).with_name("r_designs.json").read_text())["designs"]
TABLE = pd.DataFrame(
    {
        "id": range(12),
        "x": [0.3, 1.2, 2, 2.9, 4.1, 5, 6.5, 7.2, 8, 9.4, 11, 12.5],
        "z": [5, 3, 8, 1, 9, 2, 7, 4, 6, 12, 10, 11],
        "a": ["q", "p"] * 6,
        "b": ["u", "w", "v"] * 4,
    }
)


def build(formula, table=TABLE, frozen=None, time=0.0):
    design = Design(expand(parse(formula)), {} if frozen is None else frozen)
    names = [name for name in design.names if name != "t"]
    visits = pd.DataFrame({"id": [], "t": []})
    cohort = Cohort(visits, table, id="id", time="t", predictors=names)
    return pd.DataFrame(design(cohort.everyone(time))[cohort.listed], columns=design.labels)


@pytest.mark.parametrize("formula", R_DESIGNS)
def test_columns_are_those_of_r(formula):
    # R puts terms in order of their degree, so the columns are compared as sets.
    ours, theirs = (
        sorted(columns, key=lambda column: np.round(column, 4).tolist())
        for columns in (build(formula).to_numpy().T, np.array(R_DESIGNS[formula]))
    )
    assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "labels"),
    [
        ("x*b", ["Intercept", "x", "b[v]", "b[w]", "x:b[v]", "x:b[w]"]),
        ("0 + a + ns(x,2)", ["a[p]", "a[q]", "ns(x, 2)[0]", "ns(x, 2)[1]"]),
        ("`a` + x + x:a", ["Intercept", "a[q]", "x", "x:a[q]"]),
        ("{x+1} + np.log(z)", ["Intercept", "I(x + 1)", "np.log(z)"]),
        ("C(a, ref='q')", ["Intercept", "C(a, ref='q')[p]"]),
    ],
)
def test_labels(formula, labels):
    assert list(build(formula)) == labels


def test_a_categorical_keeps_its_reference_but_not_its_unused_levels():
    table = TABLE.assign(b=pd.Categorical(TABLE["b"], ["none", "w", "u", "v"]))
    assert list(build("b", table)) == ["Intercept", "b[u]", "b[v]"]


def test_numbered_levels_are_in_numeric_order():
    table = TABLE.assign(g=["2", "10", "1"] * 4)
    assert list(build("C(g)", table)) == ["Intercept", "C(g)[2]", "C(g)[10]"]


@pytest.mark.parametrize(
    "groups",
    [
        ["<40", "40-59", "60+"],
        ["5 mg", "10 mg", "20 mg"],
        ["May", "June", "July"],
        ["Decile 1", "Decile 5", "Decile 10"],
        ["HER2+", "HER2-", "HER2"],
    ],
)
def test_groups_with_digits_or_months_are_groups(groups):
    assert build("g", TABLE.assign(g=groups * 4)).shape == (12, 3)


def test_one_new_row_is_built_from_frozen_plain_data():
    formula, frozen = "scale(x) * b + ns(z, 3) + bs(x, 4) + I(a == 'q')", {}
    whole = build(formula, frozen=frozen)
    one = build(formula, TABLE[4:5], json.loads(json.dumps(frozen)))
    pd.testing.assert_frame_equal(one, whole[4:5].reset_index(drop=True))
    assert_allclose(whole["scale(x)"], (TABLE["x"] - TABLE["x"].mean()) / TABLE["x"].std(ddof=0))


def test_after_and_since_by_hand():
    table = pd.DataFrame({"id": range(5), "on": [None, -1, 1, 3, 1], "off": [None, None, 3, 4, 2]})
    found = build("0 + after(on, off) + since(on, off) + since(on)", table, time=3.0)
    assert found.T.to_numpy().tolist() == [[0, 1, 1, 0, 0], [0, 4, 2, 0, 0], [0, 4, 2, 0, 2]]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "Cannot read"),
        ("x +", "ends too soon"),
        ("x z", "Unexpected 'z'"),
        ("`x", "backtick is not closed"),
        ("I(x^2)", r"write powers as I\(x \*\* 2\)"),
        ("x ** 2", r"write I\(x \*\* 2\)"),
        ("x + 2", "2 is not a term"),
        ("I(1 < x < 5)", "chains comparisons"),
        ("I((x < 1) | (x > 5))", 'means "or"'),
        ("I(1e999 * x)", "too large"),
        (f"I({'9' * 400} * x)", "too large"),
        ("I(x * 10 ** 10 ** 10)", "infinite or undefined"),
        ("lg(x)", "Did you mean 'log'"),
        ("poly(x, 2)", r"Write ns\(x, 3\)"),
        ("log(x, 2)", "too many positional"),
        ("log()", "missing a required argument"),
        ("log(a)", "holds text"),
        ("I(a > 'p')", "by == or !="),
        ("I(a == 'P')", "never equals 'P'. Did you mean 'p'"),
        ("I(ns(x, 2) + 1)", "several columns"),
        ("C(b, ref='x')", "no such level"),
        ("C(b, base='u')", "unexpected keyword"),
        ("C(log(x))", "takes a covariate"),
        ("ns(x)", "either df"),
        ("ns(x, 2, knots=[3])", "either df"),
        ("ns(x, df=2, df=3)", "given twice"),
        ("ns(x, z)", "must be a literal"),
        *[(f"ns(x, {df})", "whole number") for df in ("0", "2.5", "'3'", "[2]", "1e9", "1 / 0")],
        ("bs(x, 2)", "whole number from 3"),
        ("bs(x, 0)", "whole number from 3"),
        ("bs(x, degree=4)", "degree of 1, 2 or 3"),
        ("ns(x, knots=['a'])", "finite numbers"),
        ("ns(x, knots=[1, [2, 3]])", "finite numbers"),
        ("ns(x, knots=[20])", "inside its boundary"),
        ("ns(x, knots=[2, 2])", "must be distinct"),
        *[(f"ns(x, 2, boundary={b})", r"\[low, high\]") for b in ("3", "[9, 1]", "[20, 30]")],
        ("after(t)", "a number or a column of subjects"),
        ("after(z, x)", "stops before it starts"),
    ],
)
def test_bad_formulas_are_explained(formula, message):
    with pytest.raises(jm.DataError, match=message):
        build(formula)


def test_the_callers_names_are_out_of_reach():
    weight, calls = np.arange(12), []  # noqa: F841

    def spy(x):
        calls.append(x)
        return x

    with pytest.raises(jm.DataError, match="No table has a column 'weight'"):
        build("weight")
    with pytest.raises(jm.DataError, match="No table has a column 'TABLE"):
        build("TABLE.x")
    with pytest.raises(jm.DataError, match="cannot be used"):
        build("spy(x)")
    assert not calls


@pytest.mark.parametrize(
    "code",
    [
        "open('{path}', 'w')",
        "I(open('{path}', 'w'))",
        "np.savetxt('{path}', x)",
        "x.tofile('{path}')",
        "ns(x, df=open('{path}', 'w'))",
        "C(a, ref=open('{path}', 'w'))",
        "__import__('pathlib').Path('{path}').touch()",
        "{{open('{path}', 'w')}}",
        "`open('{path}', 'w')`",
    ],
)
def test_python_is_never_run(code, tmp_path):
    with pytest.raises(jm.DataError):
        build(code.format(path=(tmp_path / "made").as_posix()))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("x + " * 6000 + "x", "at most 20,000 characters"),
        ("x + " * 3000 + "x", "over 500 terms"),
        ("(" * 2000 + "x" + ")" * 2000, "nested too deeply"),
        ("I(" + "x + " * 400 + "x)", "nest at most 50"),
        (" * ".join(f"I(x + {k})" for k in range(40)), "at most 500 terms"),
        (f"({' + '.join(f'I(x + {k})' for k in range(40))}) ** 40", "at most 500 terms"),
        ("ns(x, 100):ns(z, 100):bs(x, 100)", "at most 300 columns"),
    ],
    ids=range(7),
)
def test_sizes_are_refused_before_memory_is_taken(formula, message):
    tracemalloc.start()
    try:
        with pytest.raises(jm.DataError, match=message):
            build(formula)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_the_cells_of_a_design_are_limited(monkeypatch):
    monkeypatch.setattr(design_module, "MOST_CELLS", 50)
    with pytest.raises(jm.DataError, match="6 columns at 12 times is over the limit"):
        build("a * b")


def test_ns_refuses_missing_values():
    with pytest.raises(jm.DataError, match="none of them missing"):
        jm.ns([1, np.nan, 3], df=2)


@pytest.mark.parametrize("term", ["after(x + 1)", "since(0, 2 * x)", "I(t > x)", "I(x - t <= 0)"])
def test_a_subjects_own_time_must_be_a_column_that_predictions_can_hide(term):
    with pytest.raises(jm.DataError, match="follows the landmark"):
        build(term)
    table = build("after(1 + 1) + I(t > 2 * 2) + I(x > z)", time=3.0)
    assert table.iloc[0].tolist() == [1, 1, 0, 0]
