"""The names of the structure-learning methods, and the options that each accepts."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer, check_known
from causal.formatting import format_list

SCORE_METHODS = ("auto", "hc", "exact", "ges")
LIBRARY_METHODS = ("pgmpy-hc", "pgmpy-pc", "causal-learn-pc", "causal-learn-fci", "causal-learn-ges")
METHODS = (*SCORE_METHODS, "pc", "fci", "lingam", *LIBRARY_METHODS)

PAG_METHODS = ("fci", "causal-learn-fci")
"""The methods that return a partial ancestral graph."""

KNOWLEDGE_FREE_METHODS = ("ges", "pgmpy-pc", "causal-learn-fci", "causal-learn-ges")
"""The methods whose search accepts no background knowledge."""

SCORES = ("bic", "aic", "bdeu")
CI_TESTS = ("chi2", "g2", "fisherz")

METHODS_BY_OPTION = {
    **dict.fromkeys(("score", "max_parents"), (*SCORE_METHODS, "pgmpy-hc")),
    **dict.fromkeys(("alpha", "test"), ("pc", "fci", "pgmpy-pc", "causal-learn-pc", "causal-learn-fci")),
}


@dataclass(frozen=True)
class DiscoveryOptions:
    """The hyperparameters of a search. None selects the method's default.

    Attributes:
        score: One of `SCORES`, for the score-based methods.
        max_parents: The maximum in-degree, for the score-based methods.
        alpha: The significance level of the conditional independence tests of PC and FCI.
        test: One of `CI_TESTS`, for PC and FCI.
    """

    score: str | None = None
    max_parents: int | None = None
    alpha: float | None = None
    test: str | None = None

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "DiscoveryOptions":
        """Return the options among the public `keywords`. Other keywords are ignored."""
        return cls(**{option.name: keywords.get(option.name) for option in fields(cls)})

    def check_method(self, method: str) -> None:
        """Raise InvalidParameterError if `method` is unknown, or an option is invalid or does not apply to it."""
        check_known([method], METHODS, "method")
        for name, methods in METHODS_BY_OPTION.items():
            if getattr(self, name) is not None and method not in methods:
                raise InvalidParameterError(
                    f"{format_parameter(name)} applies to {format_list(methods)}, and the method is {method}. "
                    "Omit it, or choose one of those methods."
                )
        check_known([self.score] if self.score else [], SCORES, "score")
        check_known([self.test] if self.test else [], CI_TESTS, "test")
        if self.max_parents is not None:
            check_integer(self.max_parents, "max_parents", minimum=0)
        if self.alpha is not None and not (isinstance(self.alpha, Real) and 0 < self.alpha < 1):
            raise InvalidParameterError(
                f"{format_parameter('alpha')} must be a significance level between 0 and 1, such as 0.01, "
                f"and is {self.alpha}."
            )


DEFAULT_OPTIONS = DiscoveryOptions()
