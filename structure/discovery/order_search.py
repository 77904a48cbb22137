"""Order-based search, which escapes the local optima of hill climbing.

Given an order, each variable takes its best parents among its predecessors, so no cycle can arise (Teyssier and Koller,
2005). Moving one variable to its best position can reverse and replace many edges at once. At a local optimum the
search iterates: it reverses a few adjacent edges, improves the order again, and accepts the result if it is no worse.
The seed is fixed and the budget counts work, not time, so the result is deterministic.

The initial order is that of hill climbing or of GES, whichever scores higher. The two make different errors, so the
parent sets of both are cached.
"""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from itertools import product
from random import Random

from causal.exceptions import ResourceLimitError
from structure.discovery.ges import extend_to_parent_masks, iter_ges_cpdags
from structure.discovery.hill_climbing import HillClimbState
from structure.discovery.parent_sets import ParentSetCache
from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, mask_to_indices

_PASS_DEPTHS = (0, 1, 2, 0, 1, 2, 1, 2)
"""The exploration depth of each pass over the variables. A deeper pass scores more parent sets."""

_GES_STEP_WORK = 6000
"""The work of one GES step, per variable and per edge."""

_MAX_REVERSALS = 3
_COST_TOLERANCE = 8
"""Costs are rounded, so those of Markov equivalent DAGs can differ by a few units."""


def run_order_search(score: Score, constraints: SearchConstraints, budget: float) -> list[int]:
    """Return each variable's parent mask in the best DAG found, which scores at least as high as hill climbing's.

    The search stops early after `budget` units of work, or twice the work of hill climbing if that is more.
    """
    state, initial_work = HillClimbState(score, constraints), score.work_done
    edge_count, nodes = sum(parents.bit_count() for parents in state.climb()), range(len(score.names))
    budget, step_work = max(budget, 2 * (score.work_done - initial_work)), _GES_STEP_WORK * (len(nodes) + edge_count)
    local_optima = [state]
    if edge_count * step_work < budget / 2:
        local_optima.append(_climb_from_ges(score, constraints, step_work, score.work_done + budget / 2))
    cache = ParentSetCache(score, constraints, initial_work + budget)
    for optimum, child in product(local_optima, nodes):
        cache.add_parent_set(child, optimum.parents[child])
    ordering = min(
        (_VariableOrdering(cache, constraints, optimum.get_topological_order()) for optimum in local_optima),
        key=lambda ordering: ordering.cost,
    )
    ordering.improve_positions(nodes)
    for depth, node in product(_PASS_DEPTHS, nodes):
        if cache.is_budget_exhausted:
            break
        candidate = ordering.copy()
        affected = candidate.perturb(node, depth)
        candidate.improve_positions(affected)
        if candidate.cost <= ordering.cost + _COST_TOLERANCE:
            ordering = candidate
            ordering.select_parent_sets(affected, climb=True)
    ordering.improve_positions(ordering.select_parent_sets(nodes, climb=True))
    return [parent_set.parents for parent_set in ordering.parent_sets]


def _climb_from_ges(
    score: Score, constraints: SearchConstraints, step_work: float, work_limit: float
) -> HillClimbState:
    """Hill-climb from the last state that GES reaches within `work_limit`, without its disallowed edges."""
    cpdags = iter_ges_cpdags(score, constraints.max_parents)
    pdag = next(cpdags)
    with suppress(ResourceLimitError, StopIteration):
        while score.work_done < work_limit:
            pdag = next(cpdags)
            score.work_done += step_work
    state = HillClimbState(score, constraints)
    state.add_allowed_edges(extend_to_parent_masks(pdag, score))
    state.climb()
    return state


class _VariableOrdering:
    """An order, with each variable's position, mask of predecessors and selected parent set."""

    def __init__(self, cache: ParentSetCache, constraints: SearchConstraints, order: list[int]) -> None:
        self._cache, self._rng = cache, Random(0)
        self._earlier, self._later = constraints.earlier, constraints.later
        self.order, self.positions, self.predecessors = order, [0] * len(order), [0] * len(order)
        self._update_positions(0, order, 0)
        self.parent_sets = [
            cache.find_local_optimum(node, predecessors) for node, predecessors in enumerate(self.predecessors)
        ]
        self.cost = sum(parent_set.cost for parent_set in self.parent_sets)

    def copy(self) -> "_VariableOrdering":
        ordering = copy(self)
        ordering.order, ordering.positions, ordering.predecessors, ordering.parent_sets = (
            self.order[:],
            self.positions[:],
            self.predecessors[:],
            self.parent_sets[:],
        )
        return ordering

    def improve_positions(self, nodes: Iterable[int]) -> None:
        """Move each of `nodes` to its best position, and then each variable whose parent set that changed."""
        pending = dict.fromkeys(sorted(sorted(nodes), key=lambda _: self._rng.random()))
        while pending and not self._cache.is_budget_exhausted:
            node = next(iter(pending))
            del pending[node]
            self._cache.charge_lookup(node)
            start = self.positions[node]
            _, end = min(self._find_best_earlier_position(node), self._find_best_later_position(node))
            if end != start:
                segment = [node, *self.order[end:start]] if end < start else [*self.order[start + 1 : end + 1], node]
                affected = self._reorder_segment(min(start, end), segment, [node])
                pending |= dict.fromkeys(self.select_parent_sets(affected, climb=True))

    def perturb(self, node: int, depth: int) -> set[int]:
        """Reverse a few random edges near `node`, and return the affected variables."""
        affected: set[int] = set()
        for _ in range(self._rng.randint(1, _MAX_REVERSALS)):
            children = [
                other for other in sorted(self._cache.linked[node]) if self.parent_sets[other].parents >> node & 1
            ]
            edges = [(parent, node) for parent in mask_to_indices(self.parent_sets[node].parents)] + [
                (node, child) for child in children
            ]
            if edges:
                edge = self._rng.choice(edges)
                if depth:
                    self._cache.explore_reversal(*edge, self.parent_sets, depth)
                affected.update(self.select_parent_sets(self._reverse_edge(*edge), climb=False))
                node = self._rng.choice(edge)
        return affected

    def select_parent_sets(self, nodes: Iterable[int], climb: bool) -> tuple[int, ...]:
        """Reselect the parent sets of `nodes`, and return the variables in the families that changed.

        With `climb`, also score parent sets that are not cached, which dominates the running time.
        """
        find_parent_set, changed = self._cache.find_local_optimum if climb else self._cache.find_best, 0
        for node in nodes:
            old, new = self.parent_sets[node], find_parent_set(node, self.predecessors[node])
            if new != old:
                self.parent_sets[node] = new
                self.cost += new.cost - old.cost
                changed |= 1 << node | old.parents | new.parents
        return mask_to_indices(changed)

    def _reverse_edge(self, parent: int, child: int) -> list[int]:
        """Move `child` before `parent`, together with its ancestors that lie between the two."""
        start = self.positions[parent]
        ancestor_mask, moved, unmoved = 1 << child, [], []
        for node in self.order[self.positions[child] : start : -1]:
            if not ancestor_mask >> node & 1:
                unmoved.append(node)
            elif self._earlier[node] >> parent & 1:
                return []
            else:
                ancestor_mask |= self.parent_sets[node].parents | self._earlier[node]
                moved.append(node)
        return self._reorder_segment(start, [*moved[::-1], parent, *unmoved[::-1]], moved)

    def _find_best_earlier_position(self, node: int) -> tuple[int, int]:
        """Return the lowest cost change from moving `node` earlier, and the position. It becomes a candidate parent."""
        cache, positions, predecessors, parent_sets = self._cache, self.positions, self.predecessors, self.parent_sets
        start, own_parents = positions[node], parent_sets[node]
        cost_change, best = -own_parents.cost, (-_COST_TOLERANCE, start)
        for position in sorted(
            [positions[other] for other in cache.linked[node] if positions[other] < start], reverse=True
        ):
            other = self.order[position]
            if self._earlier[node] & ~predecessors[other]:
                break
            if own_parents.parents >> other & 1:
                own_parents = cache.find_best(node, predecessors[other], after=own_parents)
            cost_change += (
                cache.find_best_with_parent(other, node, predecessors[other], parent_sets[other]).cost
                - parent_sets[other].cost
            )
            if own_parents.cost + cost_change < best[0]:
                best = (own_parents.cost + cost_change, position)
        return best

    def _find_best_later_position(self, node: int) -> tuple[int, int]:
        """Return the lowest cost change from moving `node` later, and the position. It gains candidate parents."""
        cache, positions, predecessors, parent_sets = self._cache, self.positions, self.predecessors, self.parent_sets
        start, own_parents = positions[node], parent_sets[node]
        cost_change, best = -own_parents.cost, (-_COST_TOLERANCE, start)
        for position in sorted([positions[other] for other in cache.linked[node] if positions[other] > start]):
            other = self.order[position]
            if self._later[node] & (predecessors[other] | 1 << other):
                break
            if parent_sets[other].parents >> node & 1:
                cost_change += (
                    cache.find_best(other, predecessors[other] ^ 1 << node, after=parent_sets[other]).cost
                    - parent_sets[other].cost
                )
            own_parents = cache.find_best_with_parent(node, other, predecessors[other], own_parents)
            if own_parents.cost + cost_change < best[0]:
                best = (own_parents.cost + cost_change, position)
        return best

    def _reorder_segment(self, start: int, segment: list[int], moved: list[int]) -> list[int]:
        """Overwrite the order from `start` with `segment`. Return the variables whose best parent set changed."""
        self._update_positions(start, segment, self.predecessors[self.order[start]])
        self.order[start : start + len(segment)] = segment
        neighbors = set(moved).union(*(self._cache.linked[node] for node in moved)).intersection(segment)
        return [
            node
            for node in sorted(neighbors)
            if self._cache.find_best(node, self.predecessors[node]) != self.parent_sets[node]
        ]

    def _update_positions(self, start: int, segment: list[int], predecessors: int) -> None:
        for position, node in enumerate(segment, start):
            self.positions[node], self.predecessors[node] = position, predecessors
            predecessors |= 1 << node
