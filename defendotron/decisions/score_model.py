"""Expected utility and the value of information from the AIPW scores of one adjustment set."""

from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from math import prod
from operator import add

import numpy as np

from causal.factors.factor import Array, Factor, ravel_codes
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.interval import Interval
from defendotron.decisions.influence_diagram import Evidence, InfluenceDiagram
from structure.effects.outcomes import Scorer
from structure.effects.policy_learning import PolicyGain, PolicyLearner
from structure.effects.scores import ActionValues, ScoreMatrix
from structure.stats.features import Indices
from structure.tables.contingency import sum_weights


class ScoreModel:
    """A `CausalModel` whose expected utilities are means of AIPW scores, and whose covariates are empirical.

    A method that takes a `diagram` accepts this model's own, or a copy with other utility terms.
    """

    def __init__(self, diagram: InfluenceDiagram, scorer: Scorer, graph: Graph) -> None:
        self.diagram, self.scorer, self.graph = diagram, scorer, graph
        self._values: dict[object, ActionValues] = {}
        self._learners: dict[object, PolicyLearner] = {}
        self._row_utilities: dict[object, Interval[Array]] = {}

    @property
    def variables(self) -> Mapping[str, Variable]:
        return self.scorer.nuisance.sample.table.variables

    def get_numeric_values(self, name: str) -> Factor:
        """Return each state's numeric value. For a continuous column, only the minimum and maximum are meaningful."""
        column, variable = self.scorer.nuisance.sample.table.continuous_columns.get(name), self.variables[name]
        if column is None:
            return Factor((name,), np.array(variable.get_numeric_states()))
        return Factor((name,), np.linspace(np.nanmin(column), np.nanmax(column), len(variable)))

    def compute_posterior(
        self,
        variables: Sequence[str],
        evidence: Evidence | None = None,
        do: Mapping[str, int] | None = None,
        actions: Sequence[str] = (),
    ) -> Posterior:
        """Return the joint frequencies of the covariates `variables`, which no intervention changes."""
        learner = self.get_learner(evidence or {}, len(self.diagram.observable))
        cells, shape = self._find_cells(learner, variables)
        return Posterior((), tuple(variables), sum_weights(cells, learner.counts, prod(shape) + 1)[:-1].reshape(shape))

    def compute_utility_scores(self, diagram: InfluenceDiagram) -> ScoreMatrix:
        """Return the AIPW scores of the utility function of `diagram`."""
        term_scores = [
            self.scorer.get_scores(
                term.to_outcome(self.variables[term.name]), boost=term in self.diagram.terms
            ).rescale(term.weight if term.values is None else 1)
            for term in diagram.terms
            if term.name not in diagram.decisions
        ]
        cost_tables = (factor.align_axes(diagram.decisions) for factor in diagram.get_cost_factors(self))
        costs = sum(cost_tables, np.zeros(diagram.action_shape))
        scores = reduce(add, term_scores or [self.scorer.get_scores(self.diagram.scored_outcomes[0]).rescale(0)])
        return scores.with_costs(costs.ravel()) if costs.any() else scores

    def estimate_values(self, diagram: InfluenceDiagram, evidence: Evidence) -> ActionValues:
        """Return the expected utility of each action given `evidence`, with the covariance of the estimates."""
        if (key := (diagram.terms, *evidence.items())) not in self._values:
            scores = self.compute_utility_scores(diagram)
            self._values[key] = scores.estimate_values(self.diagram.to_conditions(evidence))
        return self._values[key]

    def get_learner(self, evidence: Evidence, column_count: int) -> PolicyLearner:
        """Return the cached learner of policies with `column_count` covariates, on the rows that match `evidence`."""
        if (key := (column_count, *evidence.items())) not in self._learners:
            scores, values = self.compute_utility_scores(self.diagram), self.estimate_values(self.diagram, evidence)
            self._learners[key] = PolicyLearner(scores, values, column_count, self.diagram.to_conditions(evidence))
        return self._learners[key]

    def compute_expected_utilities(
        self, diagram: InfluenceDiagram, evidence: Evidence, observed: Sequence[str], scale: float
    ) -> Interval[Array]:
        """Return bounds on the expected utility of each action, with a column for each joint state of `observed`."""
        if not observed:
            values = self.estimate_values(diagram, evidence)
            bounds = Interval(values.lower, values.upper if values.unsupported_shares.any() else values.lower)
            bounds = bounds.collapse_if_negligible(np.sqrt(values.covariance.diagonal()), scale=scale)
            return Interval(bounds.lower[:, None], bounds.upper[:, None])
        learner = self.get_learner(evidence, len(self.diagram.observable))
        cells, shape = self._find_cells(learner, observed)
        cell_sizes = sum_weights(cells, learner.counts, prod(shape) + 1)[:-1]

        def compute_cell_means(utilities: Array) -> Array:
            sums = np.array(
                [np.bincount(cells, learner.counts * column, prod(shape) + 1)[:-1] for column in utilities.T]
            )
            return np.asarray(np.divide(sums, cell_sizes, out=np.full(sums.shape, np.nan), where=cell_sizes > 0))

        return Interval(*map(compute_cell_means, self._predict_utilities(evidence)))

    def estimate_vpi(self, names: Collection[str], evidence: Evidence) -> PolicyGain:
        """Return the cross-validated gain of a policy on `names` over the best constant action, clamped at 0."""
        learner = self.get_learner(evidence, len(names))
        matrix = learner.encode(names)
        gain = learner.estimate_gain(matrix)
        lower, upper = gain.interval
        if lower <= 0 and names:
            upper = max(upper, learner.bound_undetected_gain(matrix))
        bounds = Interval(max(gain.bounds.lower, 0), max(gain.bounds.upper, 0))
        return gain._replace(bounds=bounds, interval=Interval(max(lower, 0), max(upper, 0)))

    def _predict_utilities(self, evidence: Evidence) -> Interval[Array]:
        """Return each row's expected utilities given all observable variables.

        If the policy has no cross-validated gain, the differences between the actions are made constant.
        """
        if (key := tuple(evidence.items())) not in self._row_utilities:
            learner = self.get_learner(evidence, len(self.diagram.observable))
            matrix = learner.encode([name for name in self.diagram.observable if name not in evidence])
            utilities = (model := learner.fit_utilities(matrix)).predict(matrix)
            if not model.is_constant and learner.estimate_gain(matrix, fitted=model).bounds.upper <= 0:
                utilities = utilities.mean(axis=1, keepdims=True) + learner.values.means - learner.values.means.mean()
            self._row_utilities[key] = learner.scores.compute_bounds(utilities, learner.propensities)
        return self._row_utilities[key]

    def _find_cells(self, learner: PolicyLearner, names: Sequence[str]) -> tuple[Indices, list[int]]:
        """Return each row's joint state, or one past the last if a value is missing, and the numbers of states."""
        sample, shape = self.scorer.nuisance.sample, [len(self.variables[name]) for name in names]
        columns = [sample.table.codes[name][sample.get_table_rows(learner.rows)] for name in names]
        is_missing = reduce(np.logical_or, (codes < 0 for codes in columns), np.zeros(len(learner.rows), bool))
        return np.where(is_missing, prod(shape), ravel_codes(columns, shape)), shape
