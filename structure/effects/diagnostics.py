"""Sentences on how an estimate from the scores was made, and where the data are too thin for it."""

from collections.abc import Collection, Iterator

import numpy as np

from causal.formatting import format_count, format_list
from structure.effects.cross_fitting import NuisanceModels
from structure.effects.scores import ActionValues

MIN_EFFECTIVE_SIZE = 30

_RARE_PROPENSITY = 0.02
"""A row has almost no counterpart under an action if its propensity is below this share of the usual one."""
_NOTABLE_SHARE = 0.02


def describe_adjustment(nuisance: NuisanceModels) -> str:
    """Say what was adjusted for, and by which method."""
    names, options = format_list(nuisance.adjustment_set) if nuisance.adjustment_set else "", nuisance.options
    if options.propensity:
        return f"Weighted by the logged propensity {options.propensity}" + (
            f", and adjusted for {names}." if names else "."
        )
    if not names:
        return "No adjustment is needed."
    if nuisance.cells is not None:
        return f"Adjusted for {names}, by the adjustment formula."
    return f"Adjusted for {names}, unbinned, by cross-fitted augmented inverse probability weighting (AIPW)."


def describe_violations(nuisance: NuisanceModels, values: ActionValues, actions: Collection[int]) -> Iterator[str]:
    """Say where each of `actions` is never taken, which makes its value a range."""
    sample = nuisance.sample
    for action in (action for action in actions if values.unsupported_shares[action] > 0):
        if action not in sample.actions:
            yield f"No row has {sample.format_action(action)}, so its outcome could have been anything."
            continue
        where = f" at some values of {format_list(nuisance.adjustment_set)}" if nuisance.adjustment_set else ""
        if nuisance.cells is not None and nuisance.adjustment_set:
            index = int((sample.counts * (nuisance.propensities[:, action] == 0)).argmax())
            table, row = sample.table, index if sample.rows is None else sample.rows[index]
            states = (
                f"{n}={(*table.variables[n].states, 'blank')[table.codes[n][row]]}" for n in nuisance.adjustment_set
            )
            other_count = int(np.count_nonzero(nuisance.cells.values[:-1, action] == 0)) - 1
            where = f" where {format_list(states, max_items=4)}"
            where += f", or in {format_count(other_count, 'other stratum', 'other strata')}" if other_count else ""
        yield (
            f"Nobody has {sample.format_action(action)}{where}. That is {values.unsupported_shares[action]:.1%} of "
            "the rows, for which the outcome could have been anything."
        )


def describe_cautions(
    nuisance: NuisanceModels, values: ActionValues, actions: Collection[int], check_overlap: bool = True
) -> Iterator[str]:
    """Say which rows were left out, and which of `actions` rest on few rows or on extrapolation."""
    sample = nuisance.sample
    if sample.excluded_count:
        yield (
            f"This leaves out {format_count(sample.excluded_count, 'row')} with a missing value, and weighs "
            "similar complete rows more to stand for them."
        )
    sizes = {
        action: round(values.effective_sizes[action]) for action in actions if values.unsupported_shares[action] < 1
    }
    if rare := [f"{sample.format_action(a)} ({size})" for a, size in sizes.items() if size < MIN_EFFECTIVE_SIZE]:
        names = format_list(rare, max_items=5)
        yield f"The effective sample size is small for {names}, so the confidence interval is approximate."
    if check_overlap and nuisance.cells is None:
        rows = sample.draw_subsample(1, 100_000)
        propensities = nuisance.propensities[rows][:, list(actions)]
        is_rare = ((propensities > 0) & (propensities < _RARE_PROPENSITY * propensities.mean(axis=0))).any(axis=1)
        if (share := np.average(is_rare, weights=sample.counts[rows])) > _NOTABLE_SHARE:
            yield (
                f"Overlap is weak for {share:.0%} of the rows: at their values of "
                f"{format_list(nuisance.adjustment_set)}, one of the actions is almost never taken. "
                "There the estimate rests on the outcome model."
            )
