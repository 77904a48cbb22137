"""A counterfactual query with state indices, and the bounds that are computed for it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array, Factor
from causal.factors.variable import Variable
from causal.interval import Interval
from causal.syntax.query_parser import Event

World = tuple[tuple[str, "int | PotentialOutcome"], ...]
"""An intervention that sets each variable to a state or to a nested potential outcome. The factual world is empty."""


class PotentialOutcome(NamedTuple):
    """The value of the variable `name` under the intervention `world`."""

    name: str
    world: World = ()

    def format_term(self, variables: Mapping[str, Variable]) -> str:
        """Return the potential outcome in query syntax, such as `Y[X=1]`."""
        world = [
            (name, variables[name].states[value] if isinstance(value, int) else value.format_term(variables))
            for name, value in self.world
        ]
        return str(Event(self.name, world=tuple(world)))


Observation = tuple[PotentialOutcome, Array]
"""A potential outcome, and the 0/1 mask of the states that the evidence allows it."""


@dataclass(frozen=True, eq=False)
class CounterfactualQuery:
    """E[values | evidence], where `values` has an axis for each target. For a probability it is an indicator."""

    targets: tuple[PotentialOutcome, ...]
    values: Array
    evidence: tuple[Observation, ...] = ()

    @staticmethod
    def from_expectation(values: Factor, world: World, evidence: tuple[Observation, ...] = ()) -> "CounterfactualQuery":
        """Return the query for the expectation of `values` in `world`."""
        return CounterfactualQuery(
            tuple(PotentialOutcome(name, world) for name in values.variables), values.values, evidence
        )

    @property
    def potential_outcomes(self) -> tuple[PotentialOutcome, ...]:
        return tuple(dict.fromkeys([*self.targets, *(outcome for outcome, _ in self.evidence)]))

    @property
    def worlds(self) -> tuple[World, ...]:
        """The distinct worlds, each after the worlds that are nested in it."""
        return tuple(
            dict.fromkeys(world for outcome in self.potential_outcomes for world in _iter_nested_worlds(outcome.world))
        )

    @property
    def treatments(self) -> tuple[str, ...]:
        return tuple(sorted({name for world in self.worlds for name, _ in world}))

    @property
    def value_range(self) -> Interval:
        """The bounds that hold without any data."""
        return Interval(self.values.min(), self.values.max())


class BoundsResult(NamedTuple):
    """Bounds on a query.

    Attributes:
        interval: The bounds.
        sharp: Whether each endpoint is attained by an SCM that is consistent with the model. None if that is not
            assessed here, as for an interventional query, whose `reasons` describe its bounds.
        coupled_variables: The variables on whose response functions the query depends.
        reasons: Why the query is not point-identified.
        steps: How the bounds were computed.
    """

    interval: Interval
    sharp: bool | None = True
    coupled_variables: tuple[str, ...] = ()
    reasons: tuple[str, ...] = ()
    steps: tuple[str, ...] = ()

    @property
    def sharpness_notes(self) -> tuple[str, ...]:
        """The sentence that states `sharp`, unless the interval is a point or `sharp` is None."""
        if self.interval.value is not None or self.sharp is None:
            return ()
        if self.sharp:
            return ("The bounds are sharp: each endpoint is attained by an SCM that fits the model.",)
        return ("These are outer bounds: they contain the true value, but the endpoints may be unattainable.",)


def build_observation(variable: Variable, state: int, world: World = ()) -> Observation:
    """Return the observation that `variable` has `state` in `world`.

    >>> build_observation(Variable("X", ("a", "b", "c")), 1)
    (PotentialOutcome(name='X', world=()), array([0., 1., 0.]))
    """
    return PotentialOutcome(variable.name, world), (np.arange(len(variable)) == state).astype(float)


def _iter_nested_worlds(world: World) -> Iterator[World]:
    for _, value in world:
        if isinstance(value, PotentialOutcome):
            yield from _iter_nested_worlds(value.world)
    yield world
