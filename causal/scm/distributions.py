"""The distributions of the exogenous noise terms, which are mutually independent."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from causal.exceptions import InvalidDataError, check_known
from causal.factors.factor import Array
from causal.syntax.identifiers import to_state_label

_SUPPORT_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Normal:
    mean: float
    sd: float

    def draw_samples(self, size: int, rng: np.random.Generator) -> Array:
        return rng.normal(self.mean, self.sd, size)

    def is_in_support(self, values: Array) -> Any:
        return np.isfinite(values)

    def compute_log_density(self, values: Array) -> Array:
        return -0.5 * ((values - self.mean) / self.sd) ** 2 - math.log(self.sd * math.sqrt(math.tau))

    def compute_interval_probability(self, lower: float, upper: float) -> float:
        """Return P(lower < X < upper), computed from the nearer tail to avoid cancellation."""
        a, b = ((end - self.mean) / self.sd / math.sqrt(2) for end in (lower, upper))
        return (math.erfc(a) - math.erfc(b) if a > 0 else math.erfc(-b) - math.erfc(-a)) / 2

    def __str__(self) -> str:
        return f"normal({format_exact_number(self.mean)}, {format_exact_number(self.sd)})"


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float

    @property
    def mean(self) -> float:
        return (self.low + self.high) / 2

    @property
    def sd(self) -> float:
        return (self.high - self.low) / math.sqrt(12)

    def draw_samples(self, size: int, rng: np.random.Generator) -> Array:
        return rng.uniform(self.low, self.high, size)

    def is_in_support(self, values: Array) -> Any:
        return np.abs(values - self.mean) <= (self.high - self.low) * (0.5 + _SUPPORT_TOLERANCE)

    def compute_log_density(self, values: Array) -> Array:
        return np.where(self.is_in_support(values), -math.log(self.high - self.low), -np.inf)

    def compute_interval_probability(self, lower: float, upper: float) -> float:
        return max(min(upper, self.high) - max(lower, self.low), 0) / (self.high - self.low)

    def __str__(self) -> str:
        return f"uniform({format_exact_number(self.low)}, {format_exact_number(self.high)})"


@dataclass(frozen=True)
class Categorical:
    """A distribution over the integers 0, 1, 2, ... with the given `probabilities`."""

    probabilities: tuple[float, ...]
    is_bernoulli: bool = False

    @property
    def values(self) -> Array:
        return np.arange(len(self.probabilities), dtype=float)

    @property
    def mean(self) -> float:
        return float(self.values @ self.probabilities)

    @property
    def sd(self) -> float:
        return math.sqrt((self.values - self.mean) ** 2 @ self.probabilities)

    def draw_samples(self, size: int, rng: np.random.Generator) -> Array:
        return np.searchsorted(np.cumsum(self.probabilities)[:-1], rng.random(size), side="right").astype(float)

    def is_in_support(self, values: Array) -> Any:
        return np.isin(values, np.flatnonzero(self.probabilities))

    def __str__(self) -> str:
        if self.is_bernoulli:
            return f"bernoulli({format_exact_number(self.probabilities[1])})"
        return f"categorical({', '.join(map(format_exact_number, self.probabilities))})"


NoiseDistribution = Normal | Uniform | Categorical

_SIGNATURES = {
    "normal": "normal(mean, standard deviation), with a standard deviation above 0",
    "uniform": "uniform(low, high), with low below high",
    "bernoulli": "bernoulli(p), with p from 0 to 1",
    "categorical": "categorical(p0, p1, ...), with probabilities of 0 or more that add up to 1",
}


def build_distribution(family: str, parameters: Sequence[float]) -> NoiseDistribution:
    """Return the distribution of `family` with `parameters`, after validating them.

    >>> build_distribution("bernoulli", [0.25]).probabilities
    (0.75, 0.25)
    """
    check_known([family], _SIGNATURES, "distribution")
    match family, parameters:
        case "normal", [mean, sd] if sd > 0:
            return Normal(mean, sd)
        case "uniform", [low, high] if 0 < high - low < math.inf:
            return Uniform(low, high)
        case "bernoulli", [p] if 0 <= p <= 1:
            return Categorical((1 - p, p), is_bernoulli=True)
        case "categorical", [_, *_] if min(parameters) >= 0 and abs((total := math.fsum(parameters)) - 1) < 1e-6:
            return Categorical(tuple(p / total if abs(total - 1) > 1e-15 else p for p in parameters))
    arguments = ", ".join(map(format_exact_number, parameters))
    raise InvalidDataError(f"{family}({arguments}) is not a distribution. Write {_SIGNATURES[family]}.")


def format_exact_number(number: float) -> str:
    """Return the shortest text that parses to exactly `number`."""
    return to_state_label(float(number)) if abs(number) < 1e16 else repr(float(number))
