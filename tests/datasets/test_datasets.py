"""The shipped tables against sums from their sources: for the trials, JM 1.5-2 in R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jmlib.datasets import load_aids, load_nafld, load_nafld_diagnoses, load_pbc


def levels(table):
    factors = table.select_dtypes("category")
    return {name: list(column.cat.categories) for name, column in factors.items()}


def test_aids_matches_r():
    visits, subjects = load_aids()
    root = np.sqrt(visits["cd4"])
    # with(aids, c(sum(CD4), sum(obstime * CD4), sum(as.numeric(patient) * CD4)))
    assert_allclose(
        [root.sum(), root @ visits["month"], root @ visits["id"]],
        [9867.20140324, 40457.71912016, 2260445.12920939],
        rtol=1e-9,
    )
    # with(aids.id, c(tapply(Time, drug, sum), tapply(death, drug, sum)))
    by_arm = subjects.groupby("drug")[["followup", "died"]].sum()
    assert_allclose(by_arm, [[3053.90, 88], [2845.65, 100]], rtol=1e-9)
    # with(aids.id, c(table(gender), table(prevOI), table(AZT)))
    counts = [subjects[name].value_counts() for name in ["sex", "prior_aids", "azt"]]
    assert pd.concat(counts).to_dict() == {
        "male": 422,
        "female": 45,
        "no": 160,
        "yes": 307,
        "intolerance": 292,
        "failure": 175,
    }


def test_pbc_matches_r():
    visits, subjects = load_pbc()
    bili = visits["bili"]
    # with(pbc2, c(sum(serBilir), sum(year * serBilir), sum(as.numeric(id) * albumin)))
    assert_allclose(
        [bili.sum(), bili @ visits["year"], visits["albumin"] @ visits["id"]],
        [7142.7, 24346.8897164, 888149.99],
        rtol=1e-9,
    )
    # with(pbc2.id, c(tapply(years, drug, sum), tapply(status2, drug, sum)))
    by_arm = subjects.groupby("drug")[["followup", "died"]].sum()
    assert_allclose(by_arm, [[985.048187493, 69], [1015.258460191, 71]], rtol=1e-9)
    # with(pbc2.id, tapply(age, sex, sum))
    ages = subjects.groupby("sex")["age"].sum()
    assert_allclose(ages, [2023.324389443, 13583.033074143], rtol=1e-9)
    assert (subjects["died"] == (subjects["status"] == "dead")).all()


def test_reference_levels_come_first():
    assert levels(load_aids()[1]) == {
        "drug": ["ddC", "ddI"],
        "sex": ["male", "female"],
        "prior_aids": ["no", "yes"],
        "azt": ["intolerance", "failure"],
    }
    assert levels(load_pbc()[1]) == {
        "status": ["alive", "transplant", "dead"],
        "drug": ["placebo", "D-penicillamine"],
        "sex": ["male", "female"],
    }


def test_pbc_has_only_the_gaps_of_its_source():
    gaps = load_pbc()[0].isna().sum()
    # colSums(is.na(pbc2))
    assert gaps[gaps > 0].to_dict() == {
        "alk_phos": 60,
        "platelets": 73,
        "cholesterol": 821,
        "ascites": 60,
        "hepatomegaly": 61,
        "spiders": 58,
    }


@pytest.mark.parametrize(
    ("load", "time", "sizes"),
    [(load_aids, "month", (1405, 467)), (load_pbc, "year", (1945, 312))],
)
def test_the_two_tables_fit_together(load, time, sizes):
    visits, subjects = load()
    assert (len(visits), len(subjects)) == sizes
    assert set(visits) & set(subjects) == {"id"}
    assert subjects.notna().all(axis=None)
    joined = visits.merge(subjects, on="id", validate="many_to_one")
    assert len(joined) == len(visits)
    assert (joined[time] < joined["followup"]).all()
    assert sorted(visits.loc[visits[time] == 0, "id"]) == sorted(subjects["id"])


def test_nafld_matches_its_source():
    visits, subjects = load_nafld(history=True)
    # Sums over nafld1 where age >= 65, and over those people's distinct rows of nafld2.
    assert subjects[["died", "age"]].sum().tolist() == [902, 281041]
    assert (subjects["followup"] * 365.24).round().sum() == 8164347
    assert (subjects["sex"] == "male").sum() == 1720
    assert (subjects["nafld"] == "yes").sum() == 723
    assert visits[["sbp", "hdl"]].count().tolist() == [14143, 54612]
    assert visits[["sbp", "hdl"]].sum().tolist() == [1971202, 2833822]
    gaps = subjects.isna().sum()
    assert gaps[gaps > 0].to_dict() == {"bmi": 829, "matched_set": 13}


def test_nafld_starts_at_entry_unless_the_history_is_asked_for():
    visits, subjects = load_nafld()
    everything, _ = load_nafld(history=True)
    assert everything["year"].min() < 0
    pd.testing.assert_frame_equal(visits, everything.query("year >= 0").reset_index(drop=True))
    assert set(visits) & set(subjects) == {"id"}
    assert not everything.duplicated(["id", "year"]).any()
    joined = everything.merge(subjects, on="id", validate="many_to_one")
    assert len(joined) == len(everything)
    assert (joined["year"] <= joined["followup"]).all()


def test_nafld_diagnoses_belong_to_the_subjects():
    diagnoses, (_, subjects) = load_nafld_diagnoses(), load_nafld()
    assert diagnoses.notna().all(axis=None)
    assert (diagnoses["year"] * 365.24).round().sum() == -22956202
    joined = diagnoses.merge(subjects, on="id")
    assert len(joined) == len(diagnoses) == 13497
    assert joined.query("year > followup")["kind"].tolist() == ["NAFLD"] * 5
    cases = joined.query("kind == 'NAFLD' and nafld == 'yes'")
    assert cases["year"].tolist() == [0] * 723
    once = diagnoses["kind"].isin(["NAFLD", "diabetes", "dyslipidaemia", "hypertension"])
    assert not diagnoses[once].duplicated(["id", "kind"]).any()
