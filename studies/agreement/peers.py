"""Models that R's packages were fitted to, and their results under jmlib's names.

r_results.json holds each package's version, the R call, and for each parameter the estimate, its
standard error or posterior SD and, from a sampler, its bulk effective sample size. For JMbayes2,
prior_sd_means holds the means of its priors for the SDs of the random effects.
"""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bambi import Prior

import jmlib as jm
from jmlib.model.parameters import Key

RESULTS = json.loads(Path(__file__).with_name("r_results.json").read_text())

_LINE = "log(bili) ~ year + (year | id)"
_CURVE = "log(bili) ~ ns(year, 2) + (ns(year, 2) | id)"
_DEATH = "Surv(followup, died) ~ drug + age + sex + "
_AIDS = "sqrt(cd4) ~ month + month:drug + (month | id)", "Surv(followup, died) ~ drug + value(cd4)"
_CAUSES = {
    cause: f'Surv(followup, status == "{cause}") ~ age + drug + value(bili)'
    for cause in ("dead", "transplant")
}

MODELS: dict[str, tuple[Any, Any, Any]] = {
    "aids, Weibull": (*_AIDS, "weibull"),
    "aids, piecewise": (*_AIDS, jm.Piecewise(RESULTS["jm_aids_piecewise"]["knots"])),
    "aids, spline": (*_AIDS, "spline"),
    "PBC, Weibull": (_LINE, _DEATH + "value(bili)", "weibull"),
    "PBC, piecewise": (_LINE, _DEATH + "value(bili)", "piecewise"),
    "PBC, spline": (_LINE, _DEATH + "value(bili)", "spline"),
    "PBC, lag": (_LINE, _DEATH + "value(bili, lag=1)", "weibull"),
    "PBC, slope": (_LINE, _DEATH + "value(bili) + slope(bili)", "weibull"),
    "PBC ns, value": (_CURVE, _DEATH + "value(bili)", "spline"),
    "PBC ns, slope": (_CURVE, _DEATH + "value(bili) + slope(bili)", "spline"),
    "PBC ns, average": (_CURVE, _DEATH + "average(bili)", "spline"),
    "PBC, two causes": (_LINE, _CAUSES, "spline"),
    "PBC, two markers": (
        [_LINE, "albumin ~ year + (year | id)"],
        _DEATH + "value(bili) + value(albumin)",
        "spline",
    ),
}
"""Each model's marker, event and baseline."""

PAIRS = [
    ("aids, Weibull", "jm_aids_weibull"),
    ("aids, piecewise", "jm_aids_piecewise"),
    ("aids, spline", "jmbayes2_aids_value"),
    ("PBC, Weibull", "jm_pbc_value"),
    ("PBC, piecewise", "jmbayes2_pbc_value"),
    ("PBC, spline", "jmbayes2_pbc_value"),
    ("PBC, spline", "rstanarm_pbc_value"),
    ("PBC, lag", "jm_pbc_lag"),
    ("PBC, slope", "jm_pbc_value_slope"),
    ("PBC ns, value", "jmbayes2_pbc_ns_value"),
    ("PBC ns, slope", "jmbayes2_pbc_ns_value_slope"),
    ("PBC ns, average", "jmbayes2_pbc_ns_average"),
    ("PBC, two causes", "jmbayes2_pbc_competing"),
    ("PBC, two markers", "jmbayes2_pbc_two_markers"),
]
"""Each model, and a result in R to set beside it."""

_PARTS = {
    r"(beta1?:|Long1\|)(.*)": r"{marker}/\2",
    r"beta2:(.*)": r"albumin/\1",
    r"sigma|sigmas_1": "{marker}/sigma",
    r"sigmas_2": "albumin/sigma",
    r"shape": "baseline/shape",
    r"event:\(Intercept\)": "baseline/log_rate",
    r"event:log\(xi\.(\d)\)": lambda found: f"baseline/log_rate[{int(found[1]) - 1}]",
    r"event:Assoct|Assoc\|.*": "event/value({marker})",
    r"event:Assoct\(lag=1\)": "event/value({marker}, lag=1)",
    r"event:Assoct\.s": "event/slope({marker})",
    r"\w+:(.*):(?:strata\(CR\)|CR)(dead|transplant).*": r"\2/\1",
    r"(?:event:|gamma:|alpha:|Event\|)(.*)": r"event/\1",
}
_SPELLINGS = {
    "(Intercept)": "Intercept",
    "obstime": "month",
    "CD4": "cd4",
    "log(serBilir)": "bili",
    "drugddI": "drug[ddI]",
    "drugD-penicil": "drug[D-penicillamine]",
    "sexfemale": "sex[female]",
    "ns(year, 2)1": "ns(year, 2)[0]",
    "ns(year, 2)2": "ns(year, 2)[1]",
    "area(": "average(",  # JMbayes2 divides its area by the time
}


def build(name: str, **options: Any) -> jm.JointModel:
    """Return one of the models."""
    marker, event, baseline = MODELS[name]
    aids = name.startswith("aids")
    visits, subjects = jm.datasets.load_aids() if aids else jm.datasets.load_pbc()
    data = {"visits": visits, "subjects": subjects, "id": "id", "time": "month" if aids else "year"}
    return jm.JointModel(marker, event, **data | {"baseline": baseline} | options)


def their_priors(name: str, result: str) -> dict[Key, Any]:
    """Return JMbayes2's: LKJ(3), and for each SD a gamma of shape 5 around lme's estimate."""
    keys = [key for key in build(name).parameters if key[1].startswith("sd(")]
    means = RESULTS[result]["prior_sd_means"]
    sds = {k: Prior("Gamma", alpha=5, beta=5 / m) for k, m in zip(keys, means, strict=True)}
    return sds | {("random effects", "cor"): Prior("LKJ", eta=3)}


def _key(name: str, marker: str) -> Key:
    """Translate a name from R. Covariances of the random effects become ("D", "row,column")."""
    if name.startswith("D["):
        return "D", name[2:-1]
    if name.startswith("Sigma["):
        return "D", ",".join("2" if "year" in side else "1" for side in name.split(","))
    pattern = next(pattern for pattern in _PARTS if re.fullmatch(pattern, name))
    name = re.sub(f"^(?:{pattern})$", _PARTS[pattern], name).format(marker=marker)
    for theirs, ours in _SPELLINGS.items():
        name = name.replace(theirs, ours)
    part, term = name.split("/")
    return part, term


def estimates(result: str) -> pd.DataFrame:
    """Return a peer's ``estimate``, ``se`` and ``ess`` by part and term."""
    marker = "cd4" if "aids" in result else "bili"
    rows = {
        _key(name, marker): [*values, np.nan][:3]
        for name, values in RESULTS[result]["estimates"].items()
    }
    return pd.DataFrame(rows, index=["estimate", "se", "ess"]).T.rename_axis(["part", "term"])


def as_parameters(result: str) -> dict[Key, float]:
    """Return JM's estimates as ``log_likelihood`` takes them."""
    values, time = estimates(result)["estimate"].to_dict(), "month" if "aids" in result else "year"
    first, both, second = (values.pop(("D", place)) for place in ("1,1", "2,1", "2,2"))
    return values | {
        ("random effects", "sd(Intercept)"): first**0.5,
        ("random effects", f"sd({time})"): second**0.5,
        ("random effects", f"cor(Intercept, {time})"): both / (first * second) ** 0.5,
    }


def side_by_side(fit: jm.JointFit, result: str) -> pd.DataFrame:
    """Set a fit beside a peer's. The ``gap`` is in the peer's standard errors."""
    draws = fit.draws()
    effects = draws["random effects"]
    names = [term[3:-1] for term in effects if term.startswith("sd(")]
    for j, a in enumerate(names):
        for i, b in enumerate(names[j:], j):
            correlation = 1 if a == b else effects[f"cor({a}, {b})"]
            draws["D", f"{i + 1},{j + 1}"] = correlation * effects[f"sd({a})"] * effects[f"sd({b})"]
    table = estimates(result)
    table["mean"], table["sd"] = draws[table.index].mean(), draws[table.index].std()
    table["gap"] = (table["mean"] - table["estimate"]) / table["se"]
    table["sd_ratio"] = table["sd"] / table["se"]
    return table


def coefficients(table: pd.DataFrame) -> pd.DataFrame:
    """Keep the fixed effects and the event coefficients."""
    part, term = (table.index.get_level_values(level) for level in ("part", "term"))
    return table[~part.isin(["D", "baseline"]) & (term != "sigma")]
