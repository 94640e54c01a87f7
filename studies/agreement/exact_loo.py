"""Check Pareto-smoothed leave-one-out against fits that really leave the subject out.

    python -m studies.agreement.exact_loo

It writes exact_loo.csv, for the three PBC patients with the largest Pareto k and three at the
quartiles of k.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp

import jmlib as jm
from studies.agreement import peers

MODEL = "PBC, Weibull"  # it has no knots, so a parameter means the same in every refit


def main() -> None:
    """Run the study."""
    visits, subjects = jm.datasets.load_pbc()
    fit = peers.build(MODEL).fit(seed=1, cores=1)
    loo, rows = fit.loo(), []
    for position in np.argsort(-loo.pareto_k.to_numpy())[[0, 1, 2, 78, 156, 234]]:
        id = subjects["id"].iloc[position]
        others = {"visits": visits[visits["id"] != id], "subjects": subjects[subjects["id"] != id]}
        refit = peers.build(MODEL, **others).fit(seed=1, cores=1)
        values = fit._fitted.evaluator.integrator.marginal(refit._fitted.draws(3000)).values
        own = values[:, fit._fitted.observed.cohort.listed[position]]
        density = np.exp(own - own.max())
        rows.append(
            {
                "Patient": id,
                "Pareto k": loo.pareto_k.sel(id=id).item(),
                "loo()": loo.elpd_i.sel(id=id).item(),
                "Refit": logsumexp(own) - np.log(len(own)),
                "Monte Carlo SE of the refit": density.std() / density.mean() / np.sqrt(len(own)),
            }
        )
    table = pd.DataFrame(rows)
    table.to_csv(Path(__file__).with_name("exact_loo.csv"), index=False, float_format="%.3f")


if __name__ == "__main__":
    main()
