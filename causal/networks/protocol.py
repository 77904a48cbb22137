"""The interface that inference and decision analysis require of a discrete causal model."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from causal.factors.factor import Factor
from causal.factors.posterior import Posterior
from causal.factors.variable import Variable
from causal.graphs.admg import Graph
from causal.interval import Interval


class CausalModel(Protocol):
    """A distribution of discrete variables under any evidence and intervention."""

    @property
    def graph(self) -> Graph: ...

    @property
    def variables(self) -> Mapping[str, Variable]: ...

    def compute_posterior(
        self,
        variables: Sequence[str],
        evidence: Mapping[str, int] | None = None,
        do: Mapping[str, int] | None = None,
        actions: Sequence[str] = (),
    ) -> Posterior:
        """Return the posterior of `variables` given `evidence` and `do`, for every intervention on `actions`.

        `evidence` and `do` map names to state indices, and their variables have no axis in the result. Raises
        ZeroProbabilityEvidenceError if `evidence` has probability 0 under every action.
        """

    def get_numeric_values(self, name: str) -> Factor:
        """Return the numeric value of each state of the variable `name`, for computing its expectation."""


class InterventionalModel(CausalModel, Protocol):
    """A causal model that can also compare two interventions: a Bayesian network or a semi-Markovian model."""

    def compute_contrast(
        self,
        values: Factor,
        treated: Mapping[str, int],
        control: Mapping[str, int],
        evidence: Mapping[str, int] | None = None,
    ) -> tuple[Interval, tuple[str, ...]]:
        """Return E[values | do(treated), evidence] - E[values | do(control), evidence], and its diagnostics."""
