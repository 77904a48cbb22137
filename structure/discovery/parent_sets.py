"""A cache of candidate parent sets for each variable, which grows during an order-based search."""

from bisect import bisect, insort
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from structure.discovery.search_constraints import SearchConstraints
from structure.scores.base import Score, mask_to_indices

_MAX_CACHED_ADDITIONS = 8


class ParentSet(NamedTuple):
    """A parent mask and its `cost`: the negated score in units of the tolerance, so that the best sorts first."""

    cost: int
    parents: int


class ParentSetCache:
    """Each variable's scored parent sets, best first. A set that one of its subsets dominates is discarded.

    `linked[variable]` are the variables that share a cached family with it, as parent or as child.
    """

    def __init__(self, score: Score, constraints: SearchConstraints, budget: float) -> None:
        self._score, self._constraints = score, constraints
        columns = range(len(score.names))
        self.linked: list[set[int]] = [set() for _ in columns]
        self._budget = budget
        self._parent_sets: list[list[ParentSet]] = [[] for _ in columns]
        self._sets_by_parent: list[dict[int, list[ParentSet]]] = [{} for _ in columns]
        self._scored_masks: list[set[int]] = [set() for _ in columns]
        self._additions: list[dict[int, list[int]]] = [{} for _ in columns]
        for child in columns:
            self.add_parent_set(child, constraints.required[child])
            self._explore_neighbors(child, constraints.required[child])

    @property
    def is_budget_exhausted(self) -> bool:
        """Whether the score's work exceeds the budget, after which no new parent set is explored."""
        return self._score.work_done > self._budget

    def charge_lookup(self, node: int) -> None:
        """Add the work of scanning the parent sets around `node` to the score's total."""
        self._score.work_done += len(self.linked[node]) * (2000 + 5 * len(self._parent_sets[node]))

    def add_parent_set(self, child: int, parents: int) -> None:
        if parents in self._scored_masks[child]:
            return
        self._scored_masks[child].add(parents)
        parent_set = ParentSet(-round(self._score.score_family(child, parents) / self._score.tolerance), parents)
        if self._parent_sets[child] and self.find_best(child, parents) < parent_set:
            return
        insort(self._parent_sets[child], parent_set)
        self._score.work_done += 2000 * parents.bit_count()
        for parent in mask_to_indices(parents):
            insort(self._sets_by_parent[child].setdefault(parent, []), parent_set)
            self.linked[child].add(parent)
            self.linked[parent].add(child)

    def find_best(self, child: int, candidates: int, after: ParentSet | None = None) -> ParentSet:
        """Return the best cached subset of `candidates`, which must include the required parents.

        Parent sets up to and including `after` are skipped.
        """
        parent_sets, excluded = self._parent_sets[child], ~candidates
        self._score.work_done += 20 * len(parent_sets)
        for parent_set in parent_sets[bisect(parent_sets, after) :] if after else parent_sets:
            if not parent_set.parents & excluded:
                break
        return parent_set

    def find_best_with_parent(self, child: int, parent: int, candidates: int, current: ParentSet) -> ParentSet:
        """Return the best cached parent set once `parent` is a candidate too, which may be `current`."""
        excluded = ~(candidates | 1 << parent)
        for parent_set in self._sets_by_parent[child].get(parent, ()):
            if parent_set >= current:
                break
            if not parent_set.parents & excluded:
                return parent_set
        return current

    def find_local_optimum(self, child: int, candidates: int) -> ParentSet:
        """Return the best subset of `candidates` that greedy additions and removals reach."""
        parent_set = self.find_best(child, candidates)
        while True:
            cached_count = len(self._parent_sets[child])
            for parent in self._explore_neighbors(child, parent_set.parents):
                if candidates >> parent & 1:
                    self.add_parent_set(child, parent_set.parents | 1 << parent)
                    break
            if (
                len(self._parent_sets[child]) == cached_count
                or (better := self.find_best(child, candidates)) == parent_set
            ):
                return parent_set
            parent_set = better

    def explore_reversal(self, parent: int, child: int, parent_sets: Sequence[ParentSet], depth: int) -> None:
        """Score the parent sets that suit reversing `parent -> child`, which single additions often do not reach.

        As in arc reversal, `parent` inherits `child` and its other parents. At depth 2 it also keeps its own.
        """
        constraints, other_parents = self._constraints, parent_sets[child].parents ^ 1 << parent
        if constraints.allowed[parent, child]:
            self._explore_neighbors(child, other_parents)
            inherited = (other_parents | 1 << child) & ~constraints.forbidden[parent] | constraints.required[parent]
            for parents in (inherited, inherited | parent_sets[parent].parents)[:depth]:
                if (
                    parents.bit_count() <= constraints.max_parents
                    and self._score.score_family(parent, parents) > -np.inf
                ):
                    self.add_parent_set(parent, parents)
                    self._explore_neighbors(parent, parents)

    def _explore_neighbors(self, child: int, parents: int) -> list[int]:
        """Return the additions that improve `parents`, best first, and cache the most promising neighboring sets."""
        if parents not in self._additions[child] and not self.is_budget_exhausted:
            additions = self._additions[child][parents] = []
            if parents.bit_count() < self._constraints.max_parents:
                gains = self._score.score_additions(child, parents) - self._score.score_family(child, parents)
                improving = np.flatnonzero((gains > self._score.tolerance) & self._constraints.allowed[child])
                additions += improving[
                    np.round(-gains[improving] / self._score.tolerance).argsort(kind="stable")
                ].tolist()
            for parent in additions[:_MAX_CACHED_ADDITIONS]:
                self.add_parent_set(child, parents | 1 << parent)
            for parent in mask_to_indices(parents & ~self._constraints.required[child]):
                self.add_parent_set(child, parents ^ 1 << parent)
        return self._additions[child].get(parents, [])
