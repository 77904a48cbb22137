"""The complete cases of a contrast's subgroup, as the arrays that the regression estimators take."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, InvalidParameterError
from causal.factors.factor import Array
from causal.factors.variable import RELATIONS, decode_states, parse_finite_number, parse_number_or_date
from causal.formatting import format_assignment, format_list
from causal.interval import Interval
from causal.syntax.query_parser import Event
from structure.effects.estimand import Contrast, format_level_parameters
from structure.stats.propensity import Mask, compute_missingness_weights
from structure.tables.dataset import MISSING_CODE, Dataset

_MAX_SCALE = 10
"""In standard deviations of the outcome."""


@dataclass(frozen=True, eq=False)
class EstimationSample:
    """The rows of a contrast's subgroup that have no missing value in the columns that an estimator uses.

    `excluded_count` is the number of incomplete rows. If there are any, the complete rows have inverse-probability
    weights, scaled to sum to Kish's effective sample size.
    """

    dataset: Dataset
    contrast: Contrast
    outcome: Array
    excluded_count: float

    @staticmethod
    def from_dataset(dataset: Dataset, contrast: Contrast, other_names: Iterable[str] = ()) -> "EstimationSample":
        """Return the sample with the columns of `contrast` and `other_names`."""
        names = sorted({*contrast.names, *other_names})
        subgroup = contrast.encode_subgroup(dataset.variables)
        in_subgroup, is_complete = dataset.weights > 0, np.ones(len(dataset.weights), dtype=bool)
        for name in names:
            is_missing = dataset.codes[name] == MISSING_CODE
            is_complete &= ~is_missing
            if name in subgroup:
                in_subgroup &= is_missing | (dataset.codes[name] == subgroup[name])
        is_usable = in_subgroup & is_complete
        if not is_usable.any():
            condition = f"with {format_assignment(decode_states(dataset.variables, subgroup))} " if subgroup else ""
            raise InvalidDataError(
                f"No row {condition}has values for all of {format_list(names)}, so there is nothing to compare."
            )
        rows = slice(None) if is_usable.all() else is_usable
        weights, excluded_count = dataset.weights[rows], float(dataset.weights[in_subgroup & ~is_complete].sum())
        if excluded_count:
            multipliers = compute_missingness_weights(dataset, is_complete, names)[rows]
            weights = weights * multipliers * (weights @ multipliers) / (weights @ multipliers**2)
        complete_cases = Dataset(
            {name: dataset.variables[name] for name in names},
            {name: dataset.codes[name][rows] for name in names},
            weights,
            {name: dataset.continuous_columns[name][rows] for name in names if name in dataset.continuous_columns},
        )
        outcome, _ = compute_outcome_values(dataset, contrast.outcome)
        return EstimationSample(complete_cases, contrast, outcome[rows], excluded_count)

    @property
    def weights(self) -> Array:
        return self.dataset.weights

    @cached_property
    def arm_masks(self) -> tuple[Mask, Mask]:
        """The masks of the treated rows and the control rows. Rows with another treatment level are in neither."""
        codes = self.dataset.codes[self.contrast.treatment]
        treated, control = self.contrast.get_level_indices(self.dataset.variables)
        return codes == treated, codes == control

    @cached_property
    def population_weights(self) -> Array:
        """The weight of one unit of each row in the target population. Its dot product with `weights` is 1."""
        in_population = self.arm_masks[0] if self.contrast.on_treated else np.ones(len(self.weights), dtype=bool)
        return np.asarray(in_population / self.weights[in_population].sum())

    @cached_property
    def numeric_treatment(self) -> tuple[Dataset, float, float]:
        """The dataset with the treatment as a continuous column, the treated value, and the control value."""
        name, dataset = self.contrast.treatment, self.dataset
        if name in dataset.continuous_columns:
            treated, control = map(parse_finite_number, self.contrast.levels)
            if treated is None or control is None:
                raise InvalidParameterError(
                    f"This estimator uses the values of {name}. Give numbers for {format_level_parameters()}."
                )
            return dataset, treated, control
        self.check_arms()
        states = dataset.variables[name].states
        values = np.array([0, 1] if len(states) == 2 else [parse_finite_number(state) for state in states], dtype=float)
        if np.isnan(values).any():
            raise InvalidParameterError(
                f"A linear effect requires a numeric or binary treatment, and {name} has the states "
                f"{format_list(states)}. Omit {format_parameter('assume')}."
            )
        treated, control = values[list(self.contrast.get_level_indices(dataset.variables))]
        continuous_columns = {**dataset.continuous_columns, name: values[dataset.codes[name]]}
        return replace(dataset, continuous_columns=continuous_columns), treated, control

    def compute_linear_arm_means(self, slope: float) -> tuple[float, float]:
        """Return the mean potential outcomes, treated and control, under the constant linear effect `slope`."""
        dataset, treated, control = self.numeric_treatment
        treatment_values = dataset.continuous_columns[self.contrast.treatment]
        intercept = self.compute_population_mean(self.outcome - slope * treatment_values)
        return intercept + slope * treated, intercept + slope * control

    def check_arms(self) -> None:
        """Raise InvalidDataError if the treated arm or the control arm is empty."""
        for level, mask in zip(self.contrast.levels, self.arm_masks, strict=True):
            if not mask.any():
                raise build_empty_arm_error(self.contrast, level)

    def compute_mean(self, values: Array, mask: Mask | None = None) -> float:
        """Return the weighted mean of `values`, over the rows of `mask` if there is one."""
        weights = self.weights if mask is None else self.weights * mask
        return float(weights @ values / weights.sum())

    def compute_population_mean(self, values: Array | Mask) -> float:
        """Return the mean of `values` over the target population."""
        return float(self.weights * self.population_weights @ values)

    def compute_variance_of_mean(self, values: Array) -> float:
        """Return the sampling variance of `compute_population_mean(values)`."""
        centered = values - self.compute_population_mean(values)
        return float(self.weights @ (self.population_weights * centered) ** 2)


def build_empty_arm_error(contrast: Contrast, level: str) -> InvalidDataError:
    """Return the error for a treatment `level` that no usable row of the subgroup has."""
    condition = f" and {format_assignment(contrast.subgroup)}" if contrast.subgroup else ""
    return InvalidDataError(
        f"No usable row has {contrast.treatment}={level}{condition}, so there is nothing to compare. "
        f"Choose other states with {format_level_parameters()}, or a larger subgroup."
    )


def compute_outcome_scale(values: Array, weights: Array, outcome_range: Interval) -> float:
    """Return the scale for collapsing bounds: the width of `outcome_range`, capped so that outliers cannot set it."""
    deviation = np.sqrt(np.average((values - np.average(values, weights=weights)) ** 2, weights=weights))
    return min(outcome_range.width, _MAX_SCALE * float(deviation))


def compute_outcome_values(dataset: Dataset, outcome: Event) -> tuple[Array, Interval]:
    """Return each row's unbinned numeric outcome, which is arbitrary where it is missing, and the outcome's range."""
    variable, column = dataset.variables[outcome.name], dataset.continuous_columns.get(outcome.name)
    if outcome.state is None:
        values = np.array(variable.get_numeric_states())[dataset.codes[outcome.name]] if column is None else column
        return values, Interval(np.nanmin(values), np.nanmax(values))
    if column is None or (threshold := parse_number_or_date(outcome.state, variable.date_order)) is None:
        indicator = np.array(variable.match_states(outcome.relation, outcome.state), dtype=float)
        return indicator[dataset.codes[outcome.name]], Interval(0, 1)
    if outcome.relation == "=" and not (column == threshold).any():
        raise InvalidParameterError(
            f"{outcome.name} is continuous, and is never exactly {outcome.state}. Name it alone for its mean, "
            f'or give a threshold, as in "{outcome.name}>={outcome.state}".'
        )
    return RELATIONS[outcome.relation](column, threshold).astype(float), Interval(0, 1)
