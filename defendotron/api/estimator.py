"""`Defendotron`: one decision problem as an object, with the interface of a scikit-learn estimator."""

import warnings
from dataclasses import replace
from math import isnan
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from causal.exceptions import (
    InvalidDataError,
    InvalidParameterError,
    NotIdentifiableError,
    ZeroProbabilityEvidenceError,
    check_known,
)
from causal.factors.variable import decode_states, encode_states
from causal.formatting import format_assignment, format_list
from causal.inference.map_assignment import compute_map_assignment
from causal.interval import Interval
from causal.syntax.identifiers import AssignmentLike, NamesLike, parse_assignment, parse_names
from defendotron.api.assign import build_action_columns
from defendotron.api.decision_problem import build_decision_problem
from defendotron.decisions.diagnostics import describe_post_decision_variables
from defendotron.decisions.dominance import compute_utility_hull
from defendotron.decisions.evaluation import compute_ranking, compute_vpi
from defendotron.decisions.expected_utility import compute_expected_utilities
from defendotron.decisions.influence_diagram import Action, Evidence
from defendotron.decisions.off_policy_evaluation import build_targeting_policy, estimate_policy_value
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.records import encode_log, find_absent_columns, restrict_utility
from defendotron.decisions.stages import OrderLike
from defendotron.decisions.utility import UtilityLike, parse_utility
from defendotron.formats.legacy_pickle import LegacyEstimator, read_pickle
from defendotron.models.options import Source, SourceOptions
from structure.files import FilePath
from structure.io.dataframe import get_column_names, to_dataframe

_PARAMETER_NAMES = ("source", "decisions", "utility", "order", "backend")
_OPTION_NAMES = tuple(SourceOptions.__annotations__)


class _NotFittedError(InvalidParameterError, NotFittedError):  # type: ignore[misc]
    """Both this package's error and the one that scikit-learn expects."""


class Defendotron(BaseEstimator):  # type: ignore[misc]
    """An agent that maximizes expected utility. Without a source, it is a scikit-learn estimator that awaits `fit`.

    Args:
        source: A table or a discrete model, which is fitted at once.
        decisions: The decision variables. Defaults to those of an influence diagram.
        utility: The terms of the utility function, as in `decide`.
        order: The temporal order of sequential decisions, as in `decide`.
        backend: The inference backend, "native" (the default) or "pgmpy", as in `decide`.
        **options: The keywords of `load`.

    Raises:
        InvalidParameterError: A keyword is unknown, or a parameter is invalid for `source`. Without a source, `fit`
            raises it.

    >>> bot = Defendotron("audience", decisions=["Ad"], utility={"Click": {"no": 0, "yes": 10}})
    >>> bot.meu({"Age": "old"})[0], round(bot.eu({"Ad": "A"}), 6), round(bot.vpi("Age"), 6)
    ({'Ad': 'B'}, 5.0, 2.5)
    """

    __module__ = "defendotron"  # Pickles refer to the class by its public name.
    backend: str | None = None  # The value for a pickle that has none.

    def __init__(
        self,
        source: Source = None,
        decisions: NamesLike = None,
        utility: UtilityLike = None,
        *,
        order: OrderLike = None,
        backend: str | None = None,
        **options: Unpack[SourceOptions],
    ) -> None:
        self.source, self.decisions, self.utility, self.order = source, decisions, utility, order
        self.backend = backend
        self._options: dict[str, Any] = dict(options)
        if source is not None:
            self.fit(source)

    @classmethod
    def from_pickle(cls, path: FilePath) -> "Defendotron":
        """Load a pickled Defendotron of this or an earlier release. Like `pickle.load`, it can run code in the file.

        A pickle of release 0.1.0 is refitted to the table or network that it contains, so its source file is not
        needed. A table gets `estimator="network"`, which was the only estimator of that release.

        Args:
            path: A file that `pickle.dump` wrote, from a source that you trust.

        Returns:
            The estimator, which is fitted if the pickled one was.

        Raises:
            InvalidDataError: The file cannot be read, or is not a pickle of a Defendotron.
        """
        stored = read_pickle(path)
        if isinstance(stored, Defendotron):
            return stored
        if not isinstance(stored, LegacyEstimator):
            raise InvalidDataError(f"{path} is a pickle of {type(stored).__name__}, not of a Defendotron.")
        estimator = cls(None, stored.decisions, stored.utility, order=stored.order, **stored.options)
        estimator.source = stored.source
        if stored.fitted_source is not None:
            estimator._fit_source(stored.fitted_source, stored.utility, {})
        return estimator

    def eu(self, action: AssignmentLike, evidence: AssignmentLike = None) -> float:
        """Compute the expected utility of an action, E[U | do(action), evidence].

        Args:
            action: A state for every decision of the first stage.
            evidence: The observed states.

        Returns:
            The expected utility.

        Raises:
            InvalidParameterError: `action` omits a decision, or a name or a state is unknown.
            ZeroProbabilityEvidenceError: `evidence` has probability 0 under `action`.
            NotIdentifiableError: The value is only bounded. The message gives the bounds.
        """
        problem, states = self._prepare_query(evidence)
        assignment, decisions = parse_assignment(action, "action"), problem.stages[0].decisions
        check_known(assignment, decisions, "decision")
        if missing := [name for name in decisions if name not in assignment]:
            raise InvalidParameterError(f"action must set every decision, and omits {format_list(missing)}.")
        index = tuple(problem.source.variables[name].index(assignment[name]) for name in decisions)
        hull = compute_utility_hull(
            [compute_expected_utilities(problem, model, states) for model in problem.fitted_models]
        )
        utility = Interval(*(float(bound.reshape(problem.action_shape)[index]) for bound in hull))
        if isnan(utility.upper):
            raise ZeroProbabilityEvidenceError(
                f"The evidence has probability 0 under {format_assignment(assignment)}, so the expected utility is "
                "undefined."
            )
        utility = utility.collapse_if_negligible(scale=problem.utility_scale)
        return self._require_value(utility, "The expected utility", hull.diagnostics)

    def meu(self, evidence: AssignmentLike = None) -> tuple[Action, float]:
        """Find the action with the maximum expected utility. A tie goes to the earlier states.

        Args:
            evidence: The observed states.

        Returns:
            The action, as a state for each decision, and its expected utility.

        Raises:
            InvalidParameterError: A name or a state is unknown, or a decision is in `evidence`.
            ZeroProbabilityEvidenceError: `evidence` has probability 0 under every action.
            NotIdentifiableError: The value is only bounded. The message gives the bounds.
        """
        problem, states = self._prepare_query(evidence)
        ranking = compute_ranking(problem, states)
        return problem.decode_action(ranking.order[0]), self._require_value(ranking.meu, "The maximum expected utility")

    def vpi(self, fact: NamesLike, evidence: AssignmentLike = None) -> float:
        """Compute the value of perfect information: the expected increase in the MEU from an observation.

        Args:
            fact: A variable, or several that are observed jointly.
            evidence: The observed states.

        Returns:
            The VPI, which is never negative.

        Raises:
            InvalidParameterError: A name or a state is unknown, or `fact` is a decision.
            NotIdentifiableError: The VPI is only bounded, or is undefined for a post-decision variable.
        """
        problem, states = self._prepare_query(evidence)
        names = (fact,) if isinstance(fact, str) and fact in problem.source.names else parse_names(fact)
        problem.source.check_names(names)
        if decisions := [name for name in names if name in problem.decisions]:
            raise InvalidParameterError(f"{decisions[0]} is a decision, so it has no VPI.")
        if (vpi := compute_vpi(problem, [name for name in names if name not in states], states)) is None:
            name = next(name for name in names if name in problem.post_decision_variables)
            raise NotIdentifiableError(
                f"{name} has no VPI, as it depends on the action. {describe_post_decision_variables(problem, [name])}"
            )
        return self._require_value(vpi, f"The VPI of {format_list(names)}")

    def most_likely_consumer(self, evidence: AssignmentLike = None) -> dict[str, str]:
        """Find the marginal MAP assignment of the unobserved chance variables, with the decisions summed out.

        Args:
            evidence: The observed states, which may include decisions.

        Returns:
            A state for each unobserved chance variable.

        Raises:
            ZeroProbabilityEvidenceError: `evidence` has probability 0.
            NotIdentifiableError: The assignment depends on a parent configuration that never occurs in the data.
        """
        problem, raw_evidence = self._problem, parse_assignment(evidence, "evidence")
        source = problem.source
        source.check_names(raw_evidence)
        states = encode_states(source.variables, raw_evidence)
        names = [name for name in source.names if name not in states and name not in problem.decisions]
        model = (
            source.fit_model(source.find_candidate_graphs().graphs[0]) if problem.estimand else problem.fitted_models[0]
        )
        return decode_states(source.variables, compute_map_assignment(model, names, states))

    def fit(self, X: Source, y: Any = None) -> Self:
        """Fit the policy to a log.

        Args:
            X: A table of the decisions, the covariates and the outcomes, or a discrete model.
            y: The outcome, if it is not a column of `X`.

        Returns:
            This estimator.

        Raises:
            InvalidParameterError: A parameter is invalid for `X`, or `y` is not one column as long as `X`.
            InvalidDataError: `X` cannot be read.
        """
        log = self._join_outcome(X, y)
        is_frame = self.source is None and isinstance(log, pd.DataFrame)
        utility = restrict_utility(self.utility, log, self._options.get("blank")) if is_frame else self.utility
        self._fit_source(log, utility, self._options)
        return self

    def predict(self, X: pd.DataFrame) -> pd.DataFrame:
        """Assign each row its optimal action, given its pre-decision variables.

        Args:
            X: The records. A named index counts as a column, and other columns are ignored. A missing value is
                marginalized out. So is a missing column, with a `UserWarning`.

        Returns:
            A column for each decision of the first stage, with the index of `X`.

        Raises:
            InvalidParameterError: The estimator is not fitted, or `X` is not a DataFrame.
            InvalidDataError: `X` has an unknown state, a misspelt column, or no pre-decision variable.
        """
        problem, records = self._problem, _to_records(X)
        covariates = problem.pre_decision_variables
        absent = find_absent_columns(records.columns, covariates, problem.source)
        if absent and absent == covariates:
            raise InvalidDataError(
                f"X has none of the pre-decision variables {format_list(absent)}. Its columns are "
                f"{format_list(records.columns)}."
            )
        if absent:
            warnings.warn(f"X lacks {format_list(absent)}, so the actions use the other covariates.", stacklevel=2)
        assignments = self.targeting_.assign_records(records, {})
        return pd.DataFrame(build_action_columns(problem, assignments), index=X.index)

    def score(self, X: pd.DataFrame, y: Any = None) -> float:
        """Evaluate the policy of `predict` on another log, with the doubly robust (AIPW) estimator.

        Args:
            X: A log of the decisions, the covariates and the outcomes.
            y: The outcome, if it is not a column of `X`.

        Returns:
            The estimated mean utility of the policy.

        Raises:
            InvalidParameterError: The estimator is not fitted, or `X` is not a DataFrame.
            NotIdentifiableError: No adjustment set identifies the value, or it is only bounded.
        """
        problem, records = self._problem, _to_records(self._join_outcome(X, y))
        find_absent_columns(records.columns, problem.source.names, problem.source)
        # `fit` omits the utility of an outcome's state that its log lacks, and `X` may have that state.
        terms = tuple(
            specified if specified.values and specified.name not in problem.decisions else fitted
            for specified, fitted in zip(parse_utility(self.utility) or problem.terms, problem.terms, strict=True)
        )
        evaluated = replace(problem, terms=terms)
        return self._require_value(
            estimate_policy_value(self.targeting_, encode_log(records, evaluated), evaluated), "The score"
        )

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters and the keywords of `load`, by name. `deep` has no effect."""
        # The keywords are not attributes, because the keyword `score` would hide the method.
        options = dict.fromkeys(_OPTION_NAMES) | self._options
        return {name: getattr(self, name) for name in _PARAMETER_NAMES} | options

    def set_params(self, **params: Any) -> Self:
        """Set parameters, discard the fit, and refit to `source` if there is one. Returns this estimator."""
        check_known(params, _PARAMETER_NAMES + _OPTION_NAMES, "parameter")
        self.__dict__.update({name: value for name, value in params.items() if name in _PARAMETER_NAMES})
        self._options = self._options | {name: value for name, value in params.items() if name in _OPTION_NAMES}
        self.__dict__.pop("targeting_", None)
        return self if self.source is None else self.fit(self.source)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore a pickle. Earlier releases stored the keywords of `load` as `options`."""
        super().__setstate__({"_options" if name == "options" else name: value for name, value in state.items()})

    def __repr__(self) -> str:
        params = {name: value for name, value in self.get_params().items() if value is not None}
        source = [] if params.pop("source", None) is None else [repr(self._problem.source.name)]
        return f"Defendotron({', '.join([*source, *(f'{name}={value!r}' for name, value in params.items())])})"

    @property
    def _problem(self) -> DecisionProblem:
        if not hasattr(self, "targeting_"):
            raise _NotFittedError("This Defendotron is not fitted. Give it a source, or call fit with a table.")
        return self.targeting_.problem

    def _fit_source(self, source: Source, utility: UtilityLike, options: dict[str, Any]) -> None:
        problem = build_decision_problem(
            source, self.decisions, utility, self.order, options, backend=self.backend or "native"
        )
        self.targeting_ = build_targeting_policy(problem)

    def _prepare_query(self, evidence: AssignmentLike) -> tuple[DecisionProblem, Evidence]:
        """Return the problem for `evidence`, which can change the estimator of a table, and the state indices."""
        problem, raw_evidence = self._problem, parse_assignment(evidence, "evidence")
        problem.source.check_names(raw_evidence)
        problem.check_evidence_excludes_decisions(raw_evidence)
        if raw_evidence and problem.source.dataset:
            problem = replace(problem, raw_evidence=raw_evidence)
        return problem, problem.encode_evidence(raw_evidence)

    def _require_value(self, interval: Interval, quantity: str, diagnostics: tuple[str, ...] = ()) -> float:
        advice = " ".join([self._problem.candidates.orientation_hint, *diagnostics]).strip()
        return interval.require_value(quantity, advice or "The notes of decide give the cause.")

    def _join_outcome(self, table: Any, outcome: Any) -> Any:
        if outcome is None:
            return table
        missing = [term.name for term in parse_utility(self.utility) if term.name not in _require_frame(table).columns]
        if len(set(missing)) > 1 or len(outcome) != len(table):
            raise InvalidParameterError("y must be one column, as long as X. Put any other outcomes in X.")
        return table.assign(**dict.fromkeys(missing, np.ravel(outcome)))


def _to_records(table: Any) -> pd.DataFrame:
    """Return `table` with the columns that `fit` reads from it, which include a named index."""
    frame = to_dataframe(_require_frame(table))
    return frame.set_axis(get_column_names(frame), axis=1).set_axis(table.index)


def _require_frame(table: Any) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        raise InvalidParameterError(f"X must be a DataFrame, which has column names, and is {type(table).__name__}.")
    return table


__test__ = {"Defendotron": Defendotron}  # Otherwise doctest skips a class whose `__module__` is another module.
