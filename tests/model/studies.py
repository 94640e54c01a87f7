"""Studies simulated in plain NumPy, with times `t` and `exit`, a marker `y` and an event `died`."""

import numpy as np
import pandas as pd

import jmlib as jm


def lines(rng, level, slope, log_rate, growth, *, noise=0.4, end=6):
    """Read straight trajectories yearly, under the hazard exp(log_rate + growth × t)."""
    rise = growth * rng.exponential(size=len(level)) / np.exp(log_rate)
    death = np.where(rise > -1, np.log1p(rise.clip(-1 + 1e-12)) / growth, np.inf)
    subjects = pd.DataFrame({"id": range(len(level)), "exit": death.clip(max=end)})
    who, t = np.nonzero(np.arange(end) < death[:, None])
    y = rng.normal(level[who] + slope[who] * t, noise)
    return pd.DataFrame({"id": who, "t": 1.0 * t, "y": y}), subjects.assign(died=death < end)


def build(marker, terms, visits, subjects, **options):
    tables = {"visits": visits, "subjects": subjects, "id": "id", "time": "t"}
    options = {"event": f"Surv(exit, died) ~ {terms}", "baseline": "weibull"} | options
    return jm.JointModel(marker, **tables | options)
