"""Time jmlib and its peers, one process at a time, and add the results to ``results.csv``.

Measurements that the file already holds are skipped, so a run can be resumed; delete it to start
afresh. The peers in R run if ``Rscript`` is on the path, with JMbayes2 and JM installed.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.cases import SHARED, TERMS

RESULTS = Path(__file__).with_name("results.csv")
KEY = ["suite", "tool", "case", "seed"]
MAIN = ["aids", "pbc", "pbc_spline"]
FAMILIES = ["pbc_binary", "pbc_three_markers", "pbc_counts"]

SUITES: dict[str, list[tuple[list[str], list[str], int]]] = {
    "peers": [
        (["jmlib"], list(SHARED), 3),
        (["JMbayes2"], [case for case in SHARED if case not in FAMILIES], 3),
        (["JMbayes2"], FAMILIES, 1),
        (["JM"], MAIN, 1),
    ],
    "structures": [(["jmlib"], [*TERMS, "delayed_entry"], 1)],
    "pymc": [(["jmlib", "PyMC"], ["keizer"], 1), (["PyMC"], MAIN, 3)],
    "scripts": [(["jmlib", "JMbayes2"], MAIN, 3)],
    "sizes": [(["jmlib"], ["1000x10", "1000x100"], 3), (["jmlib"], ["10000x10", "30000x10"], 1)],
    "kernel": [(["jmlib"], [*MAIN, "keizer", "delayed_entry", "1000x10", "10000x10"], 1)],
}
"""Each suite's tools, cases and number of seeds. A size is subjects × planned visits."""


def main() -> None:
    """Run what is asked for and not yet measured."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--results", type=Path, default=RESULTS, help="where to keep the results")
    options = parser.parse_args()
    jobs = [
        (suite, tool, case, seed)
        for suite in options.suites or SUITES
        for tools, cases, seeds in SUITES[suite]
        for seed in range(1, seeds + 1)
        for case in cases
        for tool in tools
        if shutil.which("Rscript") or not tool.startswith("JM")
    ]
    one_thread = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "JMLIB_QUIET"], "1")
    results = (
        pd.read_csv(options.results) if options.results.exists() else pd.DataFrame(columns=KEY)
    )
    for job in jobs:
        if job not in set(results[KEY].itertuples(index=False, name=None)):
            print(*job, flush=True)
            command = [sys.executable, "-m", "benchmarks.jobs", *map(str, job)]
            done = subprocess.run(
                command, env=os.environ | one_thread, check=True, stdout=subprocess.PIPE
            )
            rows = [dict(zip(KEY, job, strict=True)) | row for row in json.loads(done.stdout)]
            results = pd.DataFrame([*results.to_dict("records"), *rows])
            results.to_csv(options.results, index=False, float_format="%.5g")


if __name__ == "__main__":
    main()
