"""DirectLiNGAM (Shimizu et al., 2011), through causal-learn: edge orientation from non-Gaussian noise.

In a linear model with non-Gaussian noise, the residual of an effect regressed on its cause is independent of the cause,
and that of the reverse regression is not. This orients edges that conditional independences leave undirected.
"""

import warnings
from itertools import permutations
from typing import Any

import numpy as np
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.search.FCMBased.lingam.utils import predict_adaptive_lasso
from scipy.stats import jarque_bera

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError, ResourceLimitError
from causal.factors.factor import Array
from causal.formatting import format_count, format_list
from causal.graphs.admg import Edge, Graph
from causal.graphs.pdag import PDAG
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.constraint_based import check_continuous
from structure.discovery.library_input import check_complete_cases, check_full_rank, expand_rows
from structure.discovery.result import DiscoveryResult
from structure.tables.contingency import Counts

MAX_WORK = 2 * 10**10
"""The maximum of rows times columns cubed."""

MAX_CELLS = 5 * 10**7
"""The maximum of rows times columns."""

_NORMALITY_ALPHA = 0.01


class _ConstrainedDirectLiNGAM(DirectLiNGAM):  # type: ignore[misc]
    """causal-learn's search for the causal order, restricted to orders that satisfy the background knowledge."""

    def __init__(self, names: list[str], knowledge: BackgroundKnowledge) -> None:
        super().__init__()
        self.precedes = np.array([[knowledge.precedes(a, b) for b in names] for a in names])

    def _search_causal_order(self, columns: Array, remaining: Any) -> int:
        """Return the most exogenous variable. Unlike the base class, compute each entropy once."""
        values = np.array(
            [(columns[:, index] - columns[:, index].mean()) / columns[:, index].std() for index in remaining]
        )
        row_count = values.shape[1]
        slopes = values @ values.T / (row_count - 1)
        entropies = np.zeros((len(remaining), len(remaining)))
        for cause, effect in permutations(range(len(remaining)), 2):
            residual = values[effect] - slopes[cause, effect] * values[cause]
            entropies[cause, effect] = self._entropy(residual / np.sqrt(residual @ residual / row_count))
        entropies += [[self._entropy(column)] for column in values]
        penalties = (np.minimum(entropies.T - entropies, 0) ** 2).sum(axis=1)
        return int(
            remaining[np.argmin(np.where(self.precedes[np.ix_(remaining, remaining)].any(axis=0), np.inf, penalties))]
        )

    def _estimate_adjacency_matrix(self, *_: Any, **__: Any) -> "_ConstrainedDirectLiNGAM":
        """Skip the pruning. `run_lingam` selects among the edges that the knowledge allows."""
        return self


def run_lingam(counts: Counts, knowledge: BackgroundKnowledge) -> DiscoveryResult:
    """Return LiNGAM's graph. An edge between two variables with Gaussian noise is oriented only as in the CPDAG."""
    names = sorted(counts.dataset.variables)
    columns = _build_standardized_matrix(counts, names)
    edges: list[Edge] = []
    gaussian_nodes = set()
    with warnings.catch_warnings(action="ignore"):
        order = list(map(int, _ConstrainedDirectLiNGAM(names, knowledge).fit(columns).causal_order_))
        for position, child in enumerate(order):
            candidates = [parent for parent in order[:position] if knowledge.allows_edge(names[parent], names[child])]
            slopes = predict_adaptive_lasso(columns, candidates, child) if candidates else np.zeros(0)
            edges += [(names[parent], names[child]) for parent, slope in zip(candidates, slopes, strict=True) if slope]
            if jarque_bera(columns[:, child] - columns[:, candidates] @ slopes).pvalue > _NORMALITY_ALPHA:
                gaussian_nodes.add(names[child])
    if len(gaussian_nodes) == len(names) and any(knowledge.allows_edge(b, a) for a, b in edges):
        raise InvalidDataError(
            "LiNGAM requires non-Gaussian noise, and the Jarque-Bera test finds the noise of every column "
            "consistent with a Gaussian. Use the default method, or more rows."
        )
    graph = Graph(nodes=counts.dataset.variables, directed_edges={*edges, *knowledge.required})
    identified_edges = [edge for edge in graph.directed_edges if not gaussian_nodes.issuperset(edge)]
    pdag = knowledge.orient_pdag(PDAG.from_dag(graph).orient_edges(identified_edges).apply_meek_rules())
    notes = ["LiNGAM assumes that every effect is linear."]
    if pdag.undirected_edges:
        undetermined = format_list(sorted({name for edge in pdag.undirected_edges for name in edge}))
        notes.append(f"The noise of {undetermined} is consistent with a Gaussian, so their edges are undirected.")
    return DiscoveryResult("lingam", pdag, notes=(" ".join(notes),))


def _build_standardized_matrix(counts: Counts, names: list[str]) -> Array:
    """Return the z-scores, with each row repeated by its count. causal-learn's pruning is not scale-invariant."""
    check_continuous(counts, "LiNGAM")
    check_complete_cases(counts, "LiNGAM")
    if (counts.weights % 1).any():
        raise InvalidDataError(f"LiNGAM requires integers in {format_parameter('count')}. Use the default method.")
    row_count = int(counts.weights.sum())
    if row_count * len(names) ** 3 > MAX_WORK or row_count * len(names) > MAX_CELLS:
        raise ResourceLimitError(
            f"{format_count(row_count, 'row')} of {len(names)} columns are too many for LiNGAM. The limits are "
            f"{MAX_CELLS:,} cells, and {MAX_WORK:,} for rows times columns cubed. Use fewer, or the default method."
        )
    check_full_rank(counts, "LiNGAM")
    return expand_rows(counts, is_continuous=True)
