"""Refuse coefficients that the data cannot tell apart."""

import numpy as np

from jmlib.data.cohort import Cohort
from jmlib.data.followup import FollowUp
from jmlib.errors import ENOUGH, DataError, first_few
from jmlib.formula.design import dependent_column
from jmlib.model.priors.defaults import of_markers, predictors
from jmlib.model.specification import Specification


def _refuse_groups_twice(spec: Specification) -> None:
    owners = [(marker.groupings, marker.fixed, None) for marker in spec.markers]
    for groupings, design, strata in owners + [
        (c.groupings, c.design, spec.strata) for c in spec.causes
    ]:
        alone = [t[0] for t in design.terms if len(t) == 1 and t[0].label in design.references]
        for name in {g.column for g in groupings} & {strata, *(f.names[0] for f in alone)}:
            raise DataError(f"{name!r} is a factor or the strata, so (1 | {name}) adds nothing.")


def require_identified(spec: Specification, cohort: Cohort, follow_up: FollowUp) -> None:
    """Check that every design has full rank."""
    generator = np.random.default_rng(0)
    theta, effects = (
        np.ones(len(spec.parameters)),
        generator.normal(size=(len(cohort), spec.effects.size)),
    )
    _refuse_groups_twice(spec)
    for marker in spec.markers:
        points, y = marker.readings(cohort)
        dy, dt, within = np.diff(y), np.diff(points.time), np.diff(points.subject) == 0
        if not within.any() and marker.serial:
            raise DataError(f"Serial correlation needs repeated readings of {marker.name}.")
        if marker.reading.setting(points).side(y).all():
            raise DataError(f"Every reading of {marker.name} is censored. Check the limits.")
        if within.sum() >= ENOUGH and not dy[within].any():
            raise DataError(
                f"The marker {marker.name} is constant within every subject, as if one value had "
                "been copied to each visit. Use it as a covariate, or bring its repeated readings."
            )
        repeats, later = (dt == 0) & within, (dt > 0) & within
        by_chance = (np.sum(dy[later] == 0) / max(later.sum(), 1)) ** repeats.sum()
        if repeats.sum() >= ENOUGH and not dy[repeats].any() and by_chance < 1e-4:
            raise DataError(
                f"{repeats.sum():,} readings of {marker.name} are exact copies of another (id "
                f"{first_few(cohort.ids[points.subject[1:][repeats]])}), and each would count as a "
                "new one. A merge may have made them: use drop_duplicates()."
            )
        triples = (points.subject[2:] == points.subject[:-2]) & (dt[1:] * dt[:-1] > 0)
        rises = (dy[1:] * dt[:-1])[triples], (dy[:-1] * dt[1:])[triples]
        if (
            marker.family.continuous
            and triples.sum() >= ENOUGH
            and np.allclose(*rises, rtol=1e-6, atol=0)
        ):
            raise DataError(
                f"Every subject's readings of {marker.name} lie exactly on a line, like ages or "
                "fitted values. A marker must be measured, with noise: bring the raw readings."
            )
        for design in marker.designs:
            if found := dependent_column(design(points)):
                label, others = design.labels[found[0]], [design.labels[k] for k in found[1]]
                reason = f"collinear with {', '.join(others)}"
                raise DataError(
                    f"In the model for {marker.name}, {label} is "
                    f"{'constant' if others in ([], ['Intercept']) else reason} among the "
                    "readings, so it cannot be estimated. Remove it."
                )
        # Arbitrary values, of a size that makes every column count alike.
        sizes = np.abs(marker.mean(points).matrix).max(axis=0)
        for key, size in zip(marker.mean_keys, sizes, strict=False):
            theta[spec.position[key]] = generator.uniform(1, 2) / size
        effects[:, marker.random.span] /= np.abs(marker.random(points).matrix).max(axis=0)
    if any(cause.terms.program.columns for cause in spec.causes):  # a curve needs likely values
        *_, theta, root = of_markers(spec, cohort)
        effects = generator.normal(size=effects.shape) @ root.T
    # The baseline absorbs whatever is common to a stratum at one time, so take that away.
    grid = np.unique(np.quantile(follow_up.exit, np.linspace(0.1, 1, 6)))
    subject = np.tile(np.arange(len(cohort)), len(grid))
    points = cohort.at(subject, np.repeat(grid, len(cohort)))
    stratum = spec.stratum(cohort)
    for cause in spec.causes:
        matrix = predictors(spec, cause, points, theta, effects[subject])
        centred: np.ndarray = matrix.reshape(len(grid), len(cohort), len(cause.keys)).copy()
        for code in np.unique(stratum):
            centred[:, stratum == code] -= centred[:, stratum == code].mean(axis=1, keepdims=True)
        centred = centred.reshape(matrix.shape)
        centred *= np.abs(centred).max(axis=0) > 1e-9 * np.abs(matrix).max(axis=0)
        if found := dependent_column(centred):
            labels = cause.design.labels
            reason = (
                f"collinear with {', '.join(labels[k] for k in found[1])}"
                if found[1]
                else "constant, or a function of time and the strata alone, like the baseline"
            )
            remedy = "Remove it."
            if cause.terms.of_markers[found[0]]:
                remedy += (
                    " A marker term needs random effects that make it differ between subjects: "
                    "slope(y) needs a random slope."
                )
            raise DataError(
                f"In {cause.formula!r}, {labels[found[0]]} is {reason}, so it cannot be "
                f"estimated. {remedy}"
            )
