"""The result of `ask` on an SCM."""

from collections.abc import Mapping

from defendotron.results.queries import QueryResult


class SCMQueryResult(QueryResult):
    """`noise` and `noise_sd` are the posterior mean and standard deviation of each noise term, by name.

    The standard deviation is 0 for a term that the evidence determines.
    """

    noise_sd: Mapping[str, float] | None = None
