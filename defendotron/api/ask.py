"""`ask`: an observational, interventional or counterfactual query."""

from dataclasses import replace
from typing import Unpack

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError, check_integer, check_known
from causal.inference.monte_carlo import DEFAULT_SAMPLES, MAX_SAMPLES
from causal.syntax.query_parser import ParsedQuery, parse_query
from defendotron.analysis.queries import (
    INFERENCE_METHODS,
    check_decisions_are_set,
    describe_binned_values,
    estimate_query,
)
from defendotron.api.sources import open_source
from defendotron.models.backends import build_unsupported_error, check_backend, describe_pgmpy_inference
from defendotron.models.options import Source, SourceOptions
from defendotron.models.sources import ModelSource
from defendotron.results.queries import QueryResult
from structure.options import DEFAULT_SEED


def ask(
    source: Source,
    question: str | ParsedQuery,
    *,
    method: str | None = None,
    samples: int = DEFAULT_SAMPLES,
    explain: bool = False,
    assume: str | None = None,
    backend: str = "native",
    seed: int = DEFAULT_SEED,
    **options: Unpack[SourceOptions],
) -> QueryResult:
    """Evaluate an observational, interventional or counterfactual probability or expectation.

    Args:
        source: A table, a model file, the name of a bundled example, or a model object, as for `load`.
        question: The query, such as `"P(H | V=1)"`, `"E[H | do(V=1), S=1]"` or `"P(H[V=0]=0 | V=1, H=1)"`.
        method: The inference method: "exact" (variable elimination), "enumerate", "rejection", "weighting"
            (likelihood weighting) or "gibbs". The default is "exact", or "weighting" if that exceeds the memory limit.
        samples: The number of samples that a Monte Carlo method draws.
        explain: Whether to include the steps of the computation.
        assume: "monotone" or "decreasing" assumes, for a counterfactual, that the treatment never lowers or never
            raises the outcome. "linear" fits a linear Gaussian SCM to a table of continuous variables.
        backend: "native", or "pgmpy" for pgmpy's variable elimination. pgmpy supports exact observational and
            interventional queries on a discrete model, or on a table for which a network is an adequate estimator.
        seed: The seed of the sampling and of the cross-fitting folds.
        **options: The source options, as for `load`.

    Returns:
        A result with a `value` or a `distribution`, or with `bounds` if the query is not point-identified.

    Raises:
        InvalidParameterError: The query is malformed or names an unknown variable or state, or `method`, `assume` or
            `backend` does not apply to it.
        InvalidDataError: The source is malformed.
        ZeroProbabilityEvidenceError: The evidence has probability 0, or never occurs in the data.
        NotIdentifiableError: No available estimator is unbiased for the query.
        ResourceLimitError: The requested method exceeds its size limit.

    >>> ask("sevh", "P(H=1 | do(V=1))")
    P(H=1 | do(V=1)) = 0.664
    """
    query = parse_query(question)
    query.require_states()
    check_known([method or "exact"], INFERENCE_METHODS, "method")
    check_integer(samples, "samples", maximum=MAX_SAMPLES)
    check_integer(seed, "seed", minimum=0)
    model = open_source(source, options, query.names, allow_latent=True)
    check_backend(model, backend)
    if backend == "pgmpy":
        _check_pgmpy_query(query, method, assume)
    if assume == "linear":
        from defendotron.api.fit_equations import fit_linear_model  # Imports SymPy.

        result = ask(fit_linear_model(model), query, method=method, samples=samples, explain=explain, seed=seed)
        notes = (*result.notes, "This assumes linear equations with normal noise.")
        return model.attach_provenance(replace(result, notes=notes))
    if assume and (model.scm or query.level < 3):
        raise InvalidParameterError(
            f"{format_parameter('assume', assume)} is for a counterfactual from a network or a table, and this is "
            "not one."
        )
    if model.scm and backend == "native":
        from defendotron.api.scm_queries import query_scm  # Imports SymPy.

        return query_scm(model, query, method=method, samples=samples, seed=seed, explain=explain)
    model.check_names(query.names)
    check_decisions_are_set(model, query)
    if query.level < 3:
        estimate = estimate_query(model, query, method, samples, seed, backend)
        if backend == "pgmpy":
            estimate = replace(estimate, notes=(*estimate.notes, _describe_pgmpy_query(model, explain)))
        return QueryResult.from_estimate(query, estimate, explain)
    if method not in (None, "exact"):
        raise InvalidParameterError(
            f"CPTs only give bounds on a counterfactual, which {format_parameter('method', method)} cannot compute. "
            "Leave it out."
        )
    from defendotron.api.counterfactual_queries import ask_counterfactual  # Slow to import.

    result = ask_counterfactual(model, query, assume=assume, explain=explain, seed=seed)
    result = replace(result, notes=(*describe_binned_values(model.variables, query), *result.notes))
    return result if result.estimator == "aipw" else model.attach_provenance(result)


def _check_pgmpy_query(query: ParsedQuery, method: str | None, assume: str | None) -> None:
    if query.level == 3:
        raise build_unsupported_error("counterfactual queries")
    if method not in (None, "exact"):
        raise build_unsupported_error(format_parameter("method", method))
    if assume:
        raise build_unsupported_error(format_parameter("assume", assume))


def _describe_pgmpy_query(model: ModelSource, explain: bool) -> str:
    native_parts = {"the CPT estimates": model.dataset is not None, "the explanation's steps": explain}
    return describe_pgmpy_inference("this", [part for part, is_used in native_parts.items() if is_used])
