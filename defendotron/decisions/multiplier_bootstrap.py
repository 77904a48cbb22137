"""Confidence intervals for a ranking of actions, from the influence functions of their AIPW scores.

The replicates of the Gaussian multiplier bootstrap are drawn directly from the covariance of the estimates.
"""

import numpy as np

from causal.factors.factor import Array
from causal.interval import Interval, compute_hull
from defendotron.decisions.bootstrap import NEAR_TIE_Z_SCORE
from defendotron.decisions.dominance import find_maxima
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.score_model import ScoreModel
from defendotron.models.estimands import Estimand
from structure.effects.scores import ActionValues


class MultiplierBootstrap:
    """Confidence intervals that hold under every adjustment set of `estimand`, including the interval-only ones."""

    def __init__(self, problem: DecisionProblem, estimand: Estimand, evidence: Evidence, resample_count: int) -> None:
        fitted = {model.scorer: model for model in problem.fitted_models if isinstance(model, ScoreModel)}
        models = [
            fitted.get(scorer) or ScoreModel(problem, scorer, estimand.assumed_graphs.graphs[0])
            for scorer in (*estimand.distinct_scorers, *estimand.interval_only_scorers)
        ]
        self.problem, self.estimates = problem, [model.estimate_values(problem, evidence) for model in models]
        scores = models[0].compute_utility_scores(problem)
        self._support = Interval(scores.span.lower + scores.costs, scores.span.upper + scores.costs)
        self._unit_contrasts = np.eye(len(scores.costs))
        rng = np.random.default_rng(problem.seed)
        self._errors = [
            rng.multivariate_normal(
                0 * estimate.means, estimate.covariance, resample_count, check_valid="ignore", method="eigh"
            )
            for estimate in self.estimates
        ]

    def compute_option_intervals(self) -> Interval[Array]:
        """Return the confidence interval of each action's expected utility, clipped to the range of the utility."""
        limits = [
            np.array([tuple(estimate.compute_confidence_interval(contrast)) for contrast in self._unit_contrasts]).T
            for estimate in self.estimates
        ]
        lower, upper = compute_hull(Interval(*pair) for pair in limits)
        return Interval(np.maximum(lower, self._support.lower), np.minimum(upper, self._support.upper))

    def compute_meu_interval(self) -> Interval:
        """Return the confidence interval of the MEU, with the lower limit corrected for selection bias."""
        lower, upper = self.compute_option_intervals()
        corrected_limits = map(_compute_meu_lower_limit, self.estimates, self._errors)
        return Interval(float(min(lower.max(), *corrected_limits)), float(upper.max()))

    def compute_best_shares(self, action: int) -> Array:
        """Return the proportion of replicates in which each action is optimal.

        The adjustment set is the one under which that proportion is lowest for `action`.
        """
        pairs = zip(self.estimates, self._errors, strict=True)
        replicates = ((estimate.lower + estimate.upper) / 2 + errors for estimate, errors in pairs)
        shares = np.array([find_maxima(values, self.problem.tie_tolerance).mean(axis=0) for values in replicates])
        return np.asarray(shares[shares[:, action].argmin()])

    def find_indistinguishable_actions(self, action: int) -> list[int]:
        """Return the other actions whose difference from `action` has a 95% confidence interval that reaches 0."""
        return [
            other
            for other, contrast in enumerate(self._unit_contrasts[action] - self._unit_contrasts)
            if other != action
            and any(estimate.compute_confidence_interval(contrast).lower <= 0 for estimate in self.estimates)
        ]


def _compute_meu_lower_limit(estimate: ActionValues, errors: Array) -> float:
    best = estimate.lower.argmax()
    gaps = estimate.lower[best] - estimate.lower
    recentered_gaps = np.maximum(gaps - NEAR_TIE_Z_SCORE * (errors - errors[:, [best]]).std(axis=0), 0)
    selection_bias = np.quantile((errors - recentered_gaps).max(axis=1), 0.975) - np.quantile(errors[:, best], 0.975)
    return estimate.compute_confidence_interval(np.eye(len(gaps))[best]).lower - float(selection_bias)
