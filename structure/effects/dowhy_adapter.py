"""The only module that imports DoWhy. That takes seconds, so callers import this module on first use.

Each call passes DoWhy a new frame with neutral column names, because its estimators cache columns in their frame.
Graphs have integer nodes, so that no result follows the hash seed. DoWhy's ID algorithm is not used, because it treats
latent variables as observed. DoWhy has no row weights, so it gets one row per unit.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from causal.factors.factor import Array
from causal.graphs.admg import Graph
from causal.library_logging import silence_libraries
from structure.stats.propensity import build_logistic_regression

with silence_libraries():
    import networkx as nx
    from dowhy.causal_estimator import CausalEstimate, CausalEstimator
    from dowhy.causal_estimators.doubly_robust_estimator import DoublyRobustEstimator
    from dowhy.causal_estimators.instrumental_variable_estimator import InstrumentalVariableEstimator
    from dowhy.causal_estimators.linear_regression_estimator import LinearRegressionEstimator
    from dowhy.causal_estimators.propensity_score_weighting_estimator import PropensityScoreWeightingEstimator
    from dowhy.causal_estimators.two_stage_regression_estimator import TwoStageRegressionEstimator
    from dowhy.causal_identifier import EstimandType, IdentifiedEstimand
    from dowhy.causal_identifier.auto_identifier import identify_frontdoor, identify_generalized_adjustment_set
    from dowhy.causal_refuters.data_subset_refuter import refute_data_subset
    from dowhy.causal_refuters.placebo_treatment_refuter import PlaceboType, refute_placebo_treatment
    from dowhy.causal_refuters.random_common_cause import refute_random_common_cause
    from dowhy.graph import get_instruments, has_directed_path

MAX_MEDIATORS = 10
"""DoWhy's search for a front-door set tests every subset of the mediators."""


def has_causal_path(graph: Graph, treatment: str, outcome: str) -> bool:
    """Return whether DoWhy finds a directed path from `treatment` to `outcome`."""
    return bool(has_directed_path(*_build_query(graph, treatment, outcome)))


def identify_adjustment_set(graph: Graph, treatment: str, outcome: str) -> tuple[str, ...] | None:
    """Return DoWhy's minimal adjustment set, or None. Its backdoor search is exponential, and this one is not."""
    with silence_libraries():
        sets = identify_generalized_adjustment_set(*_build_query(graph, treatment, outcome), range(len(graph.nodes)))
    return _get_names(graph, sets[0].get_adjustment_variables()) if sets else None


def identify_instruments(graph: Graph, treatment: str, outcome: str) -> tuple[str, ...]:
    """Return the instruments that DoWhy finds, without the latent ones that it includes."""
    with silence_libraries():
        nodes = get_instruments(*_build_query(graph, treatment, outcome))
    return _get_names(graph, (node for node in nodes if node < len(graph.nodes)))


def identify_frontdoor_set(graph: Graph, treatment: str, outcome: str) -> tuple[str, ...]:
    """Return DoWhy's front-door set, which is empty if it finds none or there are more than `MAX_MEDIATORS`."""
    mediators = graph.descendants(treatment) & graph.ancestors(outcome)
    if len(mediators) > MAX_MEDIATORS:
        return ()
    with silence_libraries():
        nodes = identify_frontdoor(*_build_query(graph, treatment, outcome), map(sorted(graph.nodes).index, mediators))
    return _get_names(graph, nodes)


def _build_query(graph: Graph, treatment: str, outcome: str) -> tuple[Any, list[int], list[int]]:
    """Return the DAG, the treatments and the outcomes. Each bidirected edge becomes a node after the observed ones."""
    indices = {name: index for index, name in enumerate(sorted(graph.nodes))}
    dag = nx.DiGraph([(indices[a], indices[b]) for a, b in graph.directed_edges])
    dag.add_nodes_from(indices.values())
    for latent, pair in enumerate(graph.bidirected_edges, len(indices)):
        dag.add_edges_from((latent, indices[name]) for name in pair)
    return dag, [indices[treatment]], [indices[outcome]]


def _get_names(graph: Graph, nodes: Iterable[int]) -> tuple[str, ...]:
    names = sorted(graph.nodes)
    return tuple(names[node] for node in sorted(nodes))


def estimate_backdoor_effect(
    method: str, treatment: Array, outcome: Array, covariates: Array, has_interactions: bool = True
) -> float:
    """Return the ATE of one unit of `treatment` by DoWhy's "regression", "weighting" or "doubly robust" estimator.

    DoWhy's defaults are overridden where they cause bias: they clip propensities at 0.05, shrink them towards 0.5, and
    assume a constant effect. Matching is not offered, because its tie-breaking is biased for discrete covariates.
    """
    names = [f"z{index}" for index in range(covariates.shape[1])]
    frame = pd.DataFrame(covariates, columns=names, copy=True).assign(x=treatment, y=outcome)
    if method == "regression":
        # DoWhy's least squares fits rounding error on a collinear column, so such columns are dropped.
        interactions = covariates * treatment[:, None] * has_interactions
        design = np.column_stack([np.ones(len(frame)), treatment, covariates, interactions])
        is_independent = np.abs(np.diag(np.linalg.qr(design, mode="r"))) > 1e-8 * np.linalg.norm(design, axis=0)
        main_effects, modifiers = (list(compress(names, mask)) for mask in is_independent[2:].reshape(2, -1))
        estimand = _build_estimand("backdoor", main_effects)
        return _run_estimator(LinearRegressionEstimator(estimand, need_conditional_estimates=False), frame, modifiers)
    estimator_class = {"weighting": PropensityScoreWeightingEstimator, "doubly robust": DoublyRobustEstimator}[method]
    estimand, model = _build_estimand("backdoor", names), build_logistic_regression(1e5)
    estimator = estimator_class(estimand, propensity_score_model=model, min_ps_score=1e-6, max_ps_score=1 - 1e-6)
    return _run_estimator(estimator, frame)


def estimate_unadjusted_slope(method: str, auxiliary: Array, treatment: Array, outcome: Array) -> float:
    """Return the effect of one unit by DoWhy's "iv" or "frontdoor" estimator. `auxiliary` is an instrument or mediator.

    DoWhy assumes that a binary instrument is coded 0 and 1, so a binary `auxiliary` is replaced by its rank.
    """
    levels, ranks = np.unique(auxiliary, return_inverse=True)
    frame = pd.DataFrame({"z": ranks if len(levels) == 2 else auxiliary, "x": treatment, "y": outcome})
    if method == "iv":
        estimands: dict[str, Any] = {"iv": {"assumptions": {}, "estimand": None}}
        estimand = _build_estimand("iv", instrumental_variables=["z"], estimands=estimands)
        return _run_estimator(InstrumentalVariableEstimator(estimand), frame)
    estimand = _build_estimand(
        "frontdoor",
        frontdoor_variables=["z"],
        mediation_first_stage_confounders={"backdoor": []},
        mediation_second_stage_confounders={"backdoor": ["x"]},
    )
    with silence_libraries():
        return _run_estimator(TwoStageRegressionEstimator(estimand), frame)


class Perturbation(NamedTuple):
    """A refuter's dataset: the rows that it keeps, the rows that supply their treatments, and any added covariate."""

    row_indices: NDArray[np.intp]
    treatment_row_indices: NDArray[np.intp]
    random_common_cause: Array | None


def run_refuter(
    refuter: str,
    row_indices: NDArray[np.intp],
    estimator: Callable[[Perturbation], float],
    simulation_count: int,
    seed: int,
) -> tuple[float, float]:
    """Return the mean estimate under the refuter "placebo", "random common cause" or "subset", and DoWhy's p-value.

    A refuter copies an estimator and changes its estimand, which never reaches the nuisance models of DoWhy's doubly
    robust estimator. So the refuter perturbs a frame of `row_indices`, and `estimator` refits on the result.
    """
    frame, estimand = pd.DataFrame({"x": row_indices, "y": row_indices}), _build_estimand("backdoor")
    options = {"num_simulations": simulation_count, "random_state": np.random.RandomState(np.random.MT19937(seed))}
    with silence_libraries():
        original = _RefittingEstimator(estimand, estimator).fit(frame).estimate_effect(frame)
        if refuter == "placebo":
            result = refute_placebo_treatment(
                frame, estimand, original, ["x"], placebo_type=PlaceboType.PERMUTE, **options
            )
        else:
            refute = {"random common cause": refute_random_common_cause, "subset": refute_data_subset}[refuter]
            result = refute(frame, estimand, original, **options)
    return float(result.new_effect), float(result.refutation_result["p_value"])


def _build_estimand(method: str, adjustment_set: Sequence[str] = (), **options: Any) -> Any:
    options |= {"backdoor_variables": {"backdoor": list(adjustment_set)}, "default_backdoor_id": "backdoor"}
    return IdentifiedEstimand(None, ["x"], ["y"], EstimandType.NONPARAMETRIC_ATE, identifier_method=method, **options)


def _run_estimator(estimator: Any, frame: pd.DataFrame, modifiers: Sequence[str] = ()) -> float:
    """Return the ATE. The ATT is never requested, because some estimators silently return the ATE for it."""
    with silence_libraries():
        estimator.fit(frame, effect_modifier_names=list(modifiers))
        return float(estimator.estimate_effect(frame, treatment_value=1, control_value=0, target_units="ate").value)


class _RefittingEstimator(CausalEstimator):  # type: ignore[misc]
    """Adapts a function of a `Perturbation` to DoWhy's estimator interface."""

    def __init__(self, estimand: Any, estimator: Callable[[Perturbation], float]) -> None:
        super().__init__(estimand)
        self._estimator, self._effect_modifier_names, self._target_units = estimator, None, "ate"

    def fit(self, data: pd.DataFrame, effect_modifier_names: object = None) -> "_RefittingEstimator":
        return self

    def estimate_effect(self, data: pd.DataFrame, **_: object) -> Any:
        estimand = self._target_estimand
        random_cause = next((data[name].to_numpy() for name in estimand.get_adjustment_set()), None)
        treatment_row_indices = data[estimand.treatment_variable[0]].to_numpy()
        value = self._estimator(Perturbation(data["y"].to_numpy(), treatment_row_indices, random_cause))
        estimate = CausalEstimate(data, ["x"], ["y"], value, estimand, None, control_value=0, treatment_value=1)
        estimate.add_estimator(self)
        return estimate
