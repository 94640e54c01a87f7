"""Functions that R's formulas have and ours do not, each with what to write instead."""

_INSTEAD = {
    "strata": 'Give the column outside the formula, as strata="{x}".',
    "cluster frailty": (
        "Remove it. A subject's rows are tied together by id=, and a centre's are by (1 | {x})."
    ),
    "Delta": (
        "For the change over some time, write I(value({x}) - value({x}, lag=1)); for the rate of "
        "change, slope({x})."
    ),
    "velocity etaslope": "Write slope({x}).",
    "vexpit": "Write expit(value({x})).",
    "vexp": "Write exp(value({x})).",
    "vabs": "Write abs(slope({x})), or the like.",
    "poly2": "Write I(value({x}) ** 2).",
    "etavalue": "Write value({x}).",
    "etaauc": "Write area({x}).",
    "coefs": "Write effects({x}).",
    "tt tv": "For an effect that changes, multiply the term by a function of time, as in x:time.",
    "factor as.factor relevel ordered": 'Write C({x}), or C({x}, ref="...") for another reference.',
    "as.numeric as.integer": "Write I({x}).",
    "poly pspline rcs s": "Write ns({x}, 3), or {x} + I({x} ** 2).",
    "ifelse pmax pmin cut": (
        "Write a comparison, as in I(x > 2); since(2) is the time since 2. Or add a column."
    ),
    "cbind": "For several markers, give a list of formulas. For a binomial one, write p(y, n).",
}
INSTEAD = {name: advice for names, advice in _INSTEAD.items() for name in names.split()}
