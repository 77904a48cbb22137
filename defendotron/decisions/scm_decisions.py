"""Expected utilities and VPI in a continuous SCM. It has no CPTs, so each action is a separate query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import hypot, prod
from typing import NamedTuple

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, ResourceLimitError
from causal.factors.variable import Variable
from causal.scm.inference import SCMEstimate, evaluate_query
from causal.scm.model import StructuralModel
from causal.scm.parallel_worlds import parse_numeric_value
from causal.syntax.identifiers import quote_name, to_state_label
from causal.syntax.query_parser import Event, ParsedQuery
from defendotron.decisions.dominance import find_maxima
from defendotron.decisions.influence_diagram import Action
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.utility import UtilityTerm
from defendotron.decisions.value_of_information import is_irrelevant
from structure.stats.confidence_intervals import Z_95

MAX_QUERIES = 500
"""The limit on the number of actions, and on the number of pairs of an action and a value of one observation."""


class SCMDecisionEvaluation(NamedTuple):
    """The actions of a decision problem, ranked by expected utility.

    Attributes:
        ranking: Each action with its expected utility, best first.
        standard_error: An upper bound on the Monte Carlo error of the MEU.
        ties: The other actions that attain the MEU.
        indistinguishable: The actions whose deficit is within the 95% confidence interval of the sampling.
        vpi: The value of perfect information of each observable variable, or None where it is not computed.
    """

    ranking: list[tuple[Action, float]]
    standard_error: float
    ties: tuple[Action, ...]
    indistinguishable: tuple[Action, ...]
    vpi: dict[str, float | None]


def evaluate_scm_decisions(
    problem: DecisionProblem, scm: StructuralModel, evidence: Mapping[str, str], seed: int
) -> SCMDecisionEvaluation:
    """Return the expected utility of every action of a one-stage `problem`, and every VPI, given `evidence`."""
    if problem.stages[1:]:
        raise InvalidParameterError(
            f"{format_parameter('order')} needs discrete variables. Sample a table with simulate, and decide on that."
        )
    problem.check_evidence_excludes_decisions(evidence)
    evaluator = _UtilityEvaluator(problem, scm, seed)
    domains = [evaluator.list_decision_values(name) for name in problem.decisions]
    if (action_count := prod(map(len, domains))) > MAX_QUERIES:
        raise ResourceLimitError(
            f"There are {action_count:,} actions; the limit for a continuous SCM is {MAX_QUERIES}."
        )
    actions = [dict(zip(problem.decisions, states, strict=True)) for states in product(*domains)]
    utilities, errors = np.array([evaluator.compute_expected_utility(action, evidence) for action in actions]).T
    maxima = np.flatnonzero(find_maxima(utilities[None], 1e-12 * np.abs(utilities).max())).tolist()
    suboptimal = [index for index in np.argsort(-utilities, kind="stable").tolist() if index not in maxima]
    best = maxima[0]
    return SCMDecisionEvaluation(
        ranking=[(actions[index], float(utilities[index])) for index in maxima + suboptimal],
        standard_error=float(errors[best]),
        ties=tuple(actions[index] for index in maxima[1:]),
        indistinguishable=tuple(
            actions[index]
            for index in suboptimal
            if utilities[best] - utilities[index] < Z_95 * hypot(errors[best], errors[index])
        ),
        vpi={
            name: evaluator.compute_vpi(name, actions, evidence, best)
            for name in problem.get_observable_variables(evidence)
        },
    )


@dataclass(frozen=True)
class _UtilityEvaluator:
    problem: DecisionProblem
    scm: StructuralModel
    seed: int

    def list_decision_values(self, decision: str) -> list[str]:
        """Return the values of `decision` that have a utility or, if there are none, those in its support."""
        if states := [state for term in self.problem.terms if term.name == decision for state, _ in term.values or ()]:
            return list(dict.fromkeys(to_state_label(parse_numeric_value(decision, state)) for state in states))
        if self.scm.is_continuous(decision):
            example = format_parameter("utility", f"{quote_name(decision)}: 0=0, 1=-1, 2=-2")
            raise InvalidParameterError(
                f"{decision} is continuous, so it has no list of options. Specify the values to compare, each with its "
                f"cost, as in {example}."
            )
        return list(self._compute_distribution(decision, {}, {})[0])

    def compute_expected_utility(self, action: Action, evidence: Mapping[str, str]) -> tuple[float, float]:
        """Return the expected utility of `action`, and an upper bound on its standard error."""
        values, errors = zip(*(self._evaluate_term(term, action, evidence) for term in self.problem.terms), strict=True)
        return sum(values), sum(errors)

    def compute_vpi(
        self, name: str, actions: Sequence[Action], evidence: Mapping[str, str], best_index: int
    ) -> float | None:
        """Return the expected regret of the best action, or None if `name` is post-decision or has too many values."""
        if not self.problem.post_decision_variables.isdisjoint([name, *evidence]):
            return None
        if is_irrelevant(self.problem, [name], evidence):
            return 0.0
        if self.scm.is_continuous(name):
            return None
        distribution, _ = self._compute_distribution(name, {}, evidence)
        if len(distribution) * len(actions) > MAX_QUERIES:
            return None
        cases = [{**evidence, name: state} for state in distribution]
        utilities = np.array([[self.compute_expected_utility(action, case)[0] for case in cases] for action in actions])
        return float((utilities.max(axis=0) - utilities[best_index]) @ list(distribution.values()))

    def _evaluate_term(self, term: UtilityTerm, action: Action, evidence: Mapping[str, str]) -> tuple[float, float]:
        if term.values is None:
            mean = self._query_variable(term.name, action, evidence, is_expectation=True)
            return term.weight * mean.value, abs(term.weight) * (mean.standard_error or 0.0)
        if term.name not in action and self.scm.is_continuous(term.name):
            raise InvalidParameterError(
                f"{term.name} is continuous, so it has no states.", {"utility": quote_name(term.name)}
            )
        distribution, standard_error = self._compute_distribution(term.name, action, evidence)
        specified_states = [to_state_label(parse_numeric_value(term.name, state)) for state, _ in term.values]
        utilities = term.to_factor(Variable(term.name, tuple(dict.fromkeys([*distribution, *specified_states])))).values
        expected_utility = float(utilities[: len(distribution)] @ list(distribution.values()))
        return expected_utility, standard_error * float(np.abs(utilities - utilities[0]).sum())

    def _compute_distribution(
        self, name: str, action: Action, evidence: Mapping[str, str]
    ) -> tuple[dict[str, float], float]:
        """Return P(name | do(action), evidence) on its support, and the largest standard error."""
        estimate = self._query_variable(name, action, evidence)
        distribution = {to_state_label(value): p for (value,), p in (estimate.distribution or {}).items() if p > 0}
        return distribution, estimate.standard_error or 0.0

    def _query_variable(
        self, name: str, action: Action, evidence: Mapping[str, str], is_expectation: bool = False
    ) -> SCMEstimate:
        given, interventions = (tuple(Event(*item) for item in states.items()) for states in (evidence, action))
        return evaluate_query(
            self.scm, ParsedQuery((Event(name),), given, interventions, is_expectation), seed=self.seed
        )
