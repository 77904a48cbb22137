"""DoWhy's identification of an effect, compared with ours on the same graph."""

from causal.formatting import format_list
from causal.graphs.adjustment import find_minimal_adjustment_sets, is_adjustment_set
from causal.graphs.admg import Graph
from causal.graphs.frontdoor import is_frontdoor_set
from causal.graphs.instruments import find_instruments
from defendotron.analysis.cross_check.comparison import Comparison
from structure.effects import dowhy_adapter
from structure.effects.estimand import Contrast
from structure.effects.selection import EstimationStrategy, Method

_INCOMPLETE_SEARCH = (
    "DoWhy finds only the unconditional instruments among the treatment's parents, and front-door sets that need no "
    f"covariates among at most {dowhy_adapter.MAX_MEDIATORS} mediators."
)


def compare_identification(
    graph: Graph, contrast: Contrast, strategy: EstimationStrategy
) -> tuple[list[Comparison], tuple[str, ...] | None]:
    """Return the comparisons of DoWhy's estimands with our graphical criteria, and DoWhy's adjustment set.

    DoWhy's identification has no conditional effects, so for a subgroup its adjustment set is not returned.
    """
    graph, treatment, outcome = graph.project_latents(), contrast.treatment, contrast.outcome.name
    if strategy.method == Method.NO_PATH:
        has_path = dowhy_adapter.has_causal_path(graph, treatment, outcome)
        return [_build_comparison("no causal path", f"DoWhy finds a path to {outcome}." if has_path else None)], None
    dowhy_set = dowhy_adapter.identify_adjustment_set(graph, treatment, outcome)
    if dowhy_set is None:
        native_set = next(find_minimal_adjustment_sets(graph, treatment, outcome), None)
        failure = None if native_set is None else f"DoWhy finds no set, and we find {format_list(sorted(native_set))}."
        comparisons = [_build_comparison("no adjustment set", failure)]
    else:
        is_valid = is_adjustment_set(graph, treatment, outcome, dowhy_set)
        comparisons = [_compare_set("adjustment set", dowhy_set, is_valid)]
    if strategy.method in (Method.INSTRUMENT, Method.COMPLIERS):
        names = dowhy_adapter.identify_instruments(graph, treatment, outcome)
        valid_names = {name for name, given in find_instruments(graph, treatment, outcome) if not given}
        comparisons.append(_compare_set("instruments", names or None, valid_names.issuperset(names)))
    elif strategy.method in (Method.FRONT_DOOR, Method.LINEAR_FRONT_DOOR):
        names = dowhy_adapter.identify_frontdoor_set(graph, treatment, outcome)
        is_valid = bool(names) and is_frontdoor_set(graph, treatment, outcome, names)
        comparisons.append(_compare_set("front-door set", names or None, is_valid))
    return comparisons, None if contrast.subgroup or not comparisons[0].agrees else dowhy_set


def _compare_set(subject: str, names: tuple[str, ...] | None, is_valid: bool) -> Comparison:
    if names is None:
        return Comparison("effect", subject, "dowhy", 1, 0, True, explanation=_INCOMPLETE_SEARCH)
    failure = None if is_valid else f"Our graphical criterion rejects DoWhy's {subject}, {format_list(names)}."
    return _build_comparison(f"{subject}: {format_list(names, max_items=3)}", failure)


def _build_comparison(subject: str, failure: str | None) -> Comparison:
    return Comparison("effect", subject, "dowhy", int(failure is not None), 0, failure is None, failure)
