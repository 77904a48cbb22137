"""The causal roles that a user assigns to the columns of a dataset, and the choice of estimator."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_known
from causal.formatting import format_list
from causal.syntax.identifiers import parse_names

ESTIMATORS = ("auto", "aipw", "network")


@dataclass(frozen=True)
class VariableRoles:
    """The causal assumptions about the columns that need no graph.

    Attributes:
        covariates: The complete adjustment set, or None if it is not specified.
        before: Pre-treatment variables.
        after: Post-treatment variables.
        randomized: Whether the action was assigned at random.
        propensity: The column with the logged probability of the action that was taken.
        estimator: One of `ESTIMATORS`.
        outcome_model: A scikit-learn estimator in place of the default learner.
        propensity_model: The same, for the propensity.
    """

    covariates: tuple[str, ...] | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    randomized: bool = False
    propensity: str | None = None
    estimator: str = "auto"
    outcome_model: Any = None
    propensity_model: Any = None

    @staticmethod
    def from_options(options: Mapping[str, Any]) -> "VariableRoles":
        """Return the roles in the public keywords.

        Raises:
            InvalidParameterError: The options contradict one another.
        """
        roles = VariableRoles(
            parse_names(options["covariates"]) if "covariates" in options else None,
            parse_names(options.get("before")),
            parse_names(options.get("after")),
            bool(options.get("randomized")),
            options.get("propensity"),
            options.get("estimator", "auto"),
            options.get("outcome_model"),
            options.get("propensity_model"),
        )
        check_known([roles.estimator], ESTIMATORS, "estimator")
        roles._check_conflicts(options)
        return roles

    @property
    def pre_treatment(self) -> tuple[str, ...]:
        """The variables that are declared to precede the decision."""
        return tuple(dict.fromkeys([*(self.covariates or ()), *self.before]))

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.pre_treatment, *self.after, *([self.propensity] if self.propensity else []))

    @property
    def is_adjustment_set_known(self) -> bool:
        """Whether the roles alone identify the effect, so that no graph is needed."""
        return self.covariates is not None or self.randomized or self.propensity is not None

    @property
    def requires_scores(self) -> bool:
        """Whether the roles rule out the network estimator, so that the AIPW scores must be used."""
        has_learner = self.outcome_model is not None or self.propensity_model is not None
        return self.estimator == "aipw" or has_learner or self.is_adjustment_set_known

    def check_query_roles(self, decisions: Collection[str], outcomes: Collection[str]) -> None:
        """Raise InvalidParameterError if a decision or an outcome has a role that it cannot have."""
        groups = {"covariates": self.covariates or (), "propensity": (self.propensity,)}
        for keyword, names in {**groups, "after": set(self.after).difference(outcomes)}.items():
            if conflicts := [name for name in (*decisions, *outcomes) if name in names]:
                role = "the decision" if conflicts[0] in decisions else "the outcome"
                raise InvalidParameterError(f"{conflicts[0]} is {role}, so {format_parameter(keyword)} cannot name it.")

    def _check_conflicts(self, options: Mapping[str, Any]) -> None:
        if conflicts := [name for name in self.pre_treatment if name in (*self.after, self.propensity)]:
            parameter = format_parameter("propensity" if conflicts[0] == self.propensity else "after")
            raise InvalidParameterError(
                f"{format_list(conflicts)} cannot be named in {parameter} and also precede the decision. Keep one."
            )
        exclusive_groups = (
            ("randomized", "propensity", "propensity_model"),
            *((keyword, "graph") for keyword in ("covariates", "randomized", "propensity")),
        )
        for first, second in (pair for group in exclusive_groups for pair in combinations(group, 2)):
            if first in options and second in options:
                raise InvalidParameterError(
                    f"{format_parameter(first)} and {format_parameter(second)} both say how actions were assigned. "
                    "Pass one."
                )
        unused = [name for name in ("propensity", "outcome_model", "propensity_model") if name in options]
        if unused and self.estimator == "network":
            raise InvalidParameterError(
                f"{format_parameter(unused[0])} is for the AIPW estimator, and "
                f"{format_parameter('estimator', 'network')} is set. Drop one."
            )
