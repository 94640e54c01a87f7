"""A study's file, when it is cut short, holds awkward names, or comes from jmlib 0.1.0."""

import csv
import re

import numpy as np
import pandas as pd
import pytest

import jmlib as jm
from jmlib.simulation import Study, run_study, stored_path


def simulate(seed):
    return pd.DataFrame({"y": np.random.default_rng(seed).normal(100, 1, 4)})


def moments(table, seed):
    return {"mean": table["y"].mean(), "sd": table["y"].std()}


def run(path, analysis=moments, replicates=2):
    return run_study(simulate, {"a": analysis}, replicates=replicates, path=path).results


def uncounted(path):
    """Return a file's lines as jmlib 0.1.0 wrote them."""
    return re.sub(r', "rows": \d+', "", path.read_text()).splitlines(keepends=True)


@pytest.mark.parametrize("name", ["study.csv", "study.csv.gz"])
def test_a_file_cut_anywhere_is_refused(name, tmp_path):
    run(path := tmp_path / name)
    whole = path.read_bytes()
    for kept in range(len(whole)):
        for content in {whole[:kept], whole[:kept].ljust(len(whole), b"\0")} - {whole}:
            path.write_bytes(content)
            with pytest.raises(jm.DataError, match=r"incomplete or damaged|not written by"):
                Study.read(path)
    with pytest.raises(jm.DataError, match="incomplete"):
        run(path)


def test_an_uncounted_file_that_was_cut_is_refused_or_finished(tmp_path):
    whole = run(path := tmp_path / "study.csv")
    lines = uncounted(path)
    for kept in range(2, len(lines) + 1):
        path.write_text("".join(lines[:kept])[:-3])
        with pytest.raises(jm.DataError, match="incomplete"):
            run(path)
        path.write_text("".join(lines[:kept]))
        pd.testing.assert_frame_equal(run(path), whole)
    path.write_text("".join(lines[:-1]))
    with pytest.raises(jm.DataError, match="Call run_study again"):
        Study.read(path)


def test_a_whole_uncounted_file_is_not_computed_again(tmp_path):
    whole = run(path := tmp_path / "study.csv")
    path.write_text("".join(uncounted(path)), newline="\r\n")
    pd.testing.assert_frame_equal(run(path, lambda *_: pytest.fail("It ran again.")), whole)


def test_an_analysis_may_give_fewer_estimates_in_its_last_replicate(tmp_path):
    results = iter([{"x": 1, "y": 2}, {"x": 3}])
    run(tmp_path / "study.csv", lambda *_: next(results))
    assert Study.read(tmp_path / "study.csv").results["estimate"].tolist() == [1, 2, 3]


def test_every_stored_study_reads():
    paths = stored_path("any").parent.iterdir()
    paths = [p for p in paths if p.suffix == ".gz" or p.read_text().startswith("# jmlib study")]
    assert len(paths) > 20
    for path in paths:
        assert len(Study.read(path).results) == len(pd.read_csv(path, skiprows=1))


@pytest.mark.parametrize(
    "name", ["=1+1", "+a", "-a", "@a", "\t=a", "\r=a", " =a", "'=a", "'", "a\r=b", 'a\n=b,"=c']
)
def test_names_stay_text_and_come_back(name, tmp_path):
    analyses, path = {name: lambda *_: {(name, name): -1.5}}, tmp_path / "study.csv"
    for replicates in (1, 2):
        run_study(simulate, analyses, replicates=replicates, path=path)
    with path.open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert {cell for cell in cells if re.match(r"\s*[-=+@]", cell)} == {"-1.5"}
    found = Study.read(path).results[["analysis", "part", "term"]]
    assert found.to_numpy().tolist() == [[name] * 3] * 2
