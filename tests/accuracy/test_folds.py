import warnings

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from jmlib.accuracy import cross_validate

SUBJECTS = pd.DataFrame({"id": [7, 3, 12, 5, 9, 1, 20], "x": [1, 2, 4, 8, 16, 32, 64]})
VISITS = pd.DataFrame({"id": ["3", "7", "7", "12", "20", "20"], "time": range(6)})


@pytest.fixture
def describe():
    def method(train, test, seed):
        for visits, subjects, *_ in (train, test):
            assert visits["id"].astype(int).isin(subjects["id"]).all()
        assert len(train[0]) + len(test[0]) == len(VISITS)
        seen = {"trained": train[1]["x"].sum(), "held out": test[1]["x"].sum(), "seed": seed}
        return test[1].set_index("id").assign(**seen, tables=len(test))

    return method


def test_each_subject_is_predicted_once_without_their_own_data(describe):
    result = cross_validate(describe, VISITS, SUBJECTS, VISITS, id="id", folds=3)
    assert result["x"].reset_index().equals(SUBJECTS)
    assert not (result["x"] & result["trained"]).any()
    assert (result["trained"] + result["held out"] == 127).all()
    assert sorted(result["seed"].value_counts()) == [2, 2, 3]
    assert (result["tables"] == 3).all()


def test_folds_follow_the_seed_and_not_the_row_order_or_the_jobs(describe):
    first = cross_validate(describe, VISITS, SUBJECTS, id="id", folds=3, seed=1)
    again = cross_validate(describe, VISITS, SUBJECTS[::-1], id="id", folds=3, seed=1, n_jobs=2)
    other = cross_validate(describe, VISITS, SUBJECTS, id="id", folds=3, seed=2)
    assert first.equals(again[::-1])
    assert not first["trained"].equals(other["trained"])


def test_a_generator_serves_as_the_seed(describe):
    rng = np.random.default_rng(1)
    first, second, plain = (
        cross_validate(describe, VISITS, SUBJECTS, id="id", folds=3, seed=s) for s in (rng, rng, 1)
    )
    assert first.equals(plain)
    assert not first.equals(second)


def test_subjects_left_out_are_missing_and_warnings_name_their_fold():
    def method(train, test, seed):
        if 7 in test[1]["id"].to_list():
            warnings.warn("Poor mixing.", jm.ConvergenceWarning, stacklevel=1)
        return test[1].query("x > 2").set_index("id")["x"]

    with pytest.warns(jm.ConvergenceWarning, match=r"Fold \d: Poor mixing"):
        result = cross_validate(method, VISITS, SUBJECTS, id="id", folds=2)
    assert result.index[result.isna()].to_list() == [7, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"method": lambda train, test, seed: test[1]["x"]}, "indexed by id"),
        ({"method": lambda train, test, seed: train[1].set_index("id")}, "not in test"),
        ({"method": lambda train, test, seed: [0.5]}, "Series or DataFrame"),
        ({"subjects": SUBJECTS.iloc[1:]}, r"visits has an id that subjects lacks.*id 7"),
        ({"subjects": pd.concat([SUBJECTS] * 2)}, "repeated in subjects"),
        ({"folds": 8}, "from 2 to 7"),
    ],
)
def test_bad_input_is_named(describe, change, message):
    given = {"method": describe, "visits": VISITS, "subjects": SUBJECTS, "id": "id"}
    with pytest.raises((ValueError, TypeError), match=message):
        cross_validate(**(given | change))
