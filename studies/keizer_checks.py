"""Check the variance model on simulated cohorts, and store the results.

    python studies/keizer_checks.py design      # convergence on Keizer et al.'s simulation design
    python studies/keizer_checks.py framingham  # recovery in a cohort of Framingham's size
    python studies/keizer_checks.py loo         # whether LOO finds the variance model

Each writes jmlib/simulation/stored/keizer_check_<name>.csv and prints it.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import jmlib as jm
from jmlib.simulation.performance import stored_path

VARIANCE = "sbp variance"


def diagnostics(fit: jm.JointFit) -> dict[str, float]:
    """Return a fit's worst diagnostics."""
    summary = fit.summary()
    return {
        "r_hat": summary["r_hat"].max(),
        "ess_bulk": summary["ess_bulk"].min(),
        "ess_tail": summary["ess_tail"].min(),
        "divergences": fit.divergences,
    }


def design() -> pd.DataFrame:
    """Fit three simulated studies of 500 subjects and 30 visits, with the default settings."""
    simulator, rows = jm.simulation.keizer_design(), []
    for seed in (1, 2, 3):
        visits, subjects = simulator.draw(500, seed)
        fit = simulator.model(visits, subjects).fit(seed=seed, cores=1)
        counts = {"treated": subjects["start"].count(), "events": subjects["cvd"].sum()}
        rows.append({"seed": seed} | counts | diagnostics(fit))
    return pd.DataFrame(rows)


def framingham() -> pd.DataFrame:
    """Fit 5,209 simulated subjects with 2 chains of 300 draws. `z` counts posterior SDs."""
    simulator = jm.simulation.framingham_like()
    fit = simulator.model(*simulator.draw(5209, 1)).fit(draws=300, chains=2, seed=1, cores=1)
    table, truth = fit.summary(), simulator.parameters
    # The paper reports the residual SD, where the model has the log variance.
    sigma = np.exp(fit.draws()[VARIANCE, "Intercept"] / 2)
    moments = [sigma.mean(), sigma.std(), *sigma.quantile([0.025, 0.975])]
    table.insert(0, "truth", truth)
    table.loc[("derived", "sigma"), "truth":"upper"] = [
        np.exp(truth[VARIANCE, "Intercept"] / 2),
        *moments,
    ]
    table["z"] = (table["mean"] - table["truth"]) / table["sd"]
    return table.assign(divergences=fit.divergences).reset_index()


def gain(full: jm.Simulator, truth: jm.Simulator, seed: int, chains: int = 4) -> dict[str, float]:
    """Return how far the `full` model leads one variance for all, in 500 subjects of the truth."""
    plain = {
        "marker": full._spec.markers[0].source.formula,
        "event": "Surv(followup, cvd) ~ value(sbp)",
    }
    tables = truth.draw(500, seed)
    models = {"variance": full.model(*tables), "constant": full.model(*tables, **plain)}
    fits = {name: each.fit(500, chains=chains, seed=seed, cores=1) for name, each in models.items()}
    table = jm.compare(fits)
    lead = table.loc["variance", "elpd_loo"] - table.loc["constant", "elpd_loo"]
    row = {"gain": lead, "se": table["diff_se"].max(), "pareto_k": table["pareto_k"].max()}
    return row | diagnostics(fits["variance"])


def loo() -> pd.DataFrame:
    """Compare the variance model with one variance for all, when each is true."""
    full = jm.simulation.framingham_like()
    switched_off = {
        (VARIANCE, "after(start)"): 0,
        ("random effects", "sd(log_variance)"): 1e-6,
        ("event", "log_variance(sbp)"): 0,
    }
    truths = {
        "variance": full,
        "constant": jm.simulation.framingham_like(switched_off, event_share=0.45),
    }
    return pd.DataFrame(
        {"truth": truth, "seed": seed} | gain(full, simulator, seed)
        for truth, simulator in truths.items()
        for seed in (1, 2, 3)
    )


if __name__ == "__main__":
    checks = {check.__name__: check for check in (design, framingham, loo)}
    parser = argparse.ArgumentParser(description="Check the variance model on simulated cohorts.")
    parser.add_argument("name", choices=checks)
    name = parser.parse_args().name
    warnings.simplefilter("ignore", jm.ConvergenceWarning)  # the diagnostics are stored instead
    result = checks[name]()
    result.to_csv(stored_path(f"keizer_check_{name}"), index=False, float_format="%.6g")
    print(result.round(4).to_string())
