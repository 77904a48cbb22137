"""Which variables to adjust for, and which other choices would change the estimate."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from causal.factors.factor import Array
from causal.graphs.admg import Graph
from causal.graphs.d_separation import is_d_separated
from structure.effects.associations import MAX_TESTED_ROWS, AssociationTests
from structure.effects.outcomes import Outcome, Scorer
from structure.effects.scores import ScoreMatrix
from structure.tables.contingency import Counts

_DECISIVE_DEVIANCE = 20.0
_MATERIAL_Z_SCORE = 3.0
_MAX_MIXED_SETS = 4
_MAX_SEARCHED_VARIABLES = 60


def blocks_backdoor_paths(
    graph: Graph, decisions: Collection[str], outcomes: Collection[str], names: Collection[str]
) -> bool:
    """Return whether `names`, none of which a decision causes, is a backdoor set for the joint decision."""
    return is_d_separated(graph.remove_outgoing_edges(decisions), set(decisions), set(outcomes), set(names))


def find_adjustment_set(
    graph: Graph,
    decisions: Collection[str],
    outcomes: Collection[str],
    required: Collection[str],
    avoided: Collection[str],
) -> frozenset[str] | None:
    """Return a backdoor set that holds `required` and every earlier variable that bears directly on the outcomes.

    Instruments are left out, because they add variance, and so are the `avoided` variables where the set can do
    without them. The result is None if `graph` has no backdoor set that holds `required`.

    >>> sorted(find_adjustment_set(Graph("I -> X -> Y; Z -> X; Z -> Y; W -> Y"), ["X"], ["Y"], [], ["W"]))
    ['Z']
    """
    excluded = graph.descendants(decisions) | graph.latent | {*decisions, *outcomes}
    names = (graph.ancestors([*decisions, *outcomes, *required]) | set(required)) - excluded
    if not names >= set(required) or not blocks_backdoor_paths(graph, decisions, outcomes, names):
        return None
    for name in sorted(names.intersection(avoided).difference(required)):
        if blocks_backdoor_paths(graph, decisions, outcomes, names - {name}):
            names -= {name}
    cut = graph.remove_outgoing_edges(decisions)
    for name in sorted(names.difference(required)):
        if is_d_separated(cut, {name}, set(outcomes), names - {name}):
            names -= {name}
    return frozenset(names)


def find_decisive_relatives(counts: Counts, graph: Graph, starts: Collection[str], forwards: bool) -> set[str]:
    """Return the descendants of `starts`, or their ancestors, along edges whose direction the data establish.

    A direction is established if reversing the edge loses much likelihood. BIC alone does not establish it, because
    it also prefers the direction that has fewer parameters.
    """
    reached, pending = set(starts), list(starts)
    while pending:
        node = pending.pop()
        for other in graph.children(node) if forwards else graph.parents(node):
            parent, child = (node, other) if forwards else (other, node)
            if other not in reached:
                kept = _compute_deviance(
                    counts, parent, child, [name for name in graph.parents(child) if name != parent]
                )
                if kept - _compute_deviance(counts, parent, child, graph.parents(parent)) > _DECISIVE_DEVIANCE:
                    reached.add(other)
                    pending.append(other)
    return reached - set(starts)


def _compute_deviance(counts: Counts, first: str, second: str, given: Sequence[str]) -> float:
    """Return the G statistic of `first` and `second` given `given`, minus its degrees of freedom."""
    cells = counts.tabulate([*given, first, second]).values
    cells = cells.reshape(-1, *cells.shape[-2:])
    rows, columns = cells.sum(axis=2, keepdims=True), cells.sum(axis=1, keepdims=True)
    expected = rows * columns / rows.sum(axis=1, keepdims=True).clip(1e-300)
    degrees = ((rows > 0).sum(axis=1) - 1).clip(0) * ((columns > 0).sum(axis=2) - 1).clip(0)
    return float(2 * cells[cells > 0] @ np.log(cells[cells > 0] / expected[cells > 0]) - degrees.sum())


def list_alternative_sets(
    tests: AssociationTests, scores: ScoreMatrix, doubtful: Collection[str], linked: Collection[str]
) -> list[frozenset[str]]:
    """Return the adjustment sets that give the extreme estimates if each `doubtful` variable may have either role.

    `scores` adjust for none of them. The sets hold none, all and, where the variables that are `linked` to the action
    pull in opposite directions, the subsets that pull furthest.
    """
    certain = frozenset(scores.nuisance.adjustment_set)
    subsets = tests.find_extreme_subsets(scores, sorted(linked)[:_MAX_SEARCHED_VARIABLES]) if len(linked) > 1 else []
    return [certain, certain.union(doubtful), *(certain | subset for subset in subsets[:_MAX_MIXED_SETS])]


def split_material_alternatives(
    accepted: Sequence[Scorer],
    sets: Sequence[frozenset[str]],
    build_scorer: Callable[[frozenset[str]], Scorer],
    outcomes: Sequence[Outcome],
) -> tuple[list[Scorer], list[Scorer]]:
    """Return the `accepted` scorers and those of `sets` that significantly extend their range, and then the others."""
    material, immaterial = list(accepted), list[Scorer]()
    for names in sets:
        if all(names != frozenset(scorer.adjustment_set) for scorer in accepted):
            scorer = build_scorer(names)
            is_material = any(
                _extends_range(scorer.get_scores(o), [s.get_scores(o) for s in material]) for o in outcomes
            )
            (material if is_material else immaterial).append(scorer)
    return material, immaterial


def _extends_range(candidate: ScoreMatrix, others: Sequence[ScoreMatrix]) -> bool:
    """Return whether some action's lead over the others is significantly above all `others`, or below them all."""
    z_scores = np.array(list(_compare_scores(candidate, others)))
    limit = _MATERIAL_Z_SCORE + np.log(max(z_scores.shape[1] / 2, 1)) / 3
    return bool(((z_scores > limit).all(axis=0) | (z_scores < -limit).all(axis=0)).any())


def _compare_scores(candidate: ScoreMatrix, others: Sequence[ScoreMatrix]) -> Iterator[Array]:
    """Yield paired z-scores. A gap under half the estimate's own standard error is immaterial, however certain."""
    sample = candidate.nuisance.sample
    rows = sample.draw_subsample(1, MAX_TESTED_ROWS)
    centering = np.eye(sample.action_count) - 1 / sample.action_count
    for other in others:
        differences = (candidate.compute_scores(rows) - other.compute_scores(rows)) @ centering
        variances = np.cov(differences.T, aweights=sample.counts[rows], bias=True).diagonal() / sample.counts.sum()
        minimums = (centering @ other.population_values.covariance @ centering).diagonal() / (
            2 * _MATERIAL_Z_SCORE
        ) ** 2
        gaps = (candidate.population_values.means - other.population_values.means) @ centering
        # An adjustment set under which positivity fails leaves a range, and the whole range counts.
        widths = [(score.population_values.upper - score.population_values.lower) for score in (candidate, other)]
        gaps += np.copysign(np.maximum(widths[0] - widths[1], 0), gaps)
        yield gaps / np.sqrt(np.maximum(variances, minimums) + 1e-300)
