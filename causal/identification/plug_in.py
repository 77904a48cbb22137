"""The plug-in posterior of an identified query. Identification is cached, because it is independent of the data."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from causal.factors.factor import Array
from causal.factors.posterior import Posterior
from causal.factors.variable_elimination import contract_scaled
from causal.formatting import format_list
from causal.graphs.admg import Graph
from causal.identification.derivation import derive_by_criteria, format_query
from causal.identification.evaluation import FormulaEvaluator
from causal.identification.expressions import Formula, Sum, compute_max_scope_size, find_arbitrary_variables
from causal.identification.id_algorithm import Factorization, IdentificationQuery, NodeSet, factorize_query
from causal.identification.posterior_query import PosteriorQuery
from causal.identification.printing import format_formula


class Estimand(NamedTuple):
    """Terms whose product, summed over all variables but `outcomes` and the conditions, is a distribution of them."""

    terms: Formula
    outcomes: NodeSet
    diagnostics: tuple[str, ...]


@lru_cache(maxsize=256)
def get_factorization(query: IdentificationQuery) -> Factorization:
    """Return the cached factorization of `query`."""
    return factorize_query(query)


@lru_cache(maxsize=256)
def find_estimands(query: IdentificationQuery) -> tuple[Estimand, ...]:
    """Return the estimands of `query`, preferred first. A criterion's is included unless its scope exceeds ID's."""
    factorization = get_factorization(query)
    if any(factorization.iter_unidentified()):
        return ()
    terms, outcomes = factorization.identified_terms, factorization.outcomes
    summed_variables = factorization.ancestral_set - outcomes
    id_formula = (Sum(summed_variables, terms),) if summed_variables else terms
    relation = "=" if outcomes == query.outcomes else "∝"
    id_estimand = Estimand(terms, outcomes, _describe_estimand(query, "the ID algorithm", relation, id_formula))
    derivation = derive_by_criteria(query) if query.outcomes and query.treatments else None
    if derivation is None or compute_max_scope_size(derivation.formula) > compute_max_scope_size(terms):
        return (id_estimand,)
    diagnostics = _describe_estimand(query, derivation.method, "=", derivation.formula)
    return Estimand(derivation.formula, query.outcomes, diagnostics), id_estimand


def _describe_estimand(query: IdentificationQuery, method: str, relation: str, formula: Formula) -> tuple[str, ...]:
    if not (query.outcomes and query.treatments):
        return ()
    arbitrary = find_arbitrary_variables(formula)
    averaging = f", averaged over {format_list(arbitrary)}" if arbitrary else ""
    text = format_formula(formula, reserved_names=query.treatments | query.conditions)
    return (f"By {method}, {format_query(query)} {relation} {text}{averaging}.",)


def compute_plug_in_posterior(graph: Graph, query: PosteriorQuery, evaluator: FormulaEvaluator) -> Posterior | None:
    """Return the posterior, or None if `query` is not identifiable. Only an empty stratum makes it interval-valued."""
    posterior = None
    for estimand in find_estimands(query.to_identification_query(graph)):
        posterior = query.build_posterior(partial(evaluator.evaluate_terms, estimand.terms), estimand.outcomes)
        if posterior.upper is None:
            return replace(posterior, diagnostics=estimand.diagnostics)
        empty_strata = evaluator.describe_empty_strata(estimand.terms, query.assignment)
        posterior = replace(posterior, diagnostics=(*estimand.diagnostics, empty_strata))
    return posterior


def compute_evidence_support(graph: Graph, query: PosteriorQuery, evaluator: FormulaEvaluator) -> Array:
    """Return, for each action, 0 if the identified c-factors give the evidence probability 0, and otherwise 1."""
    _, _, treatments, conditions = query.to_identification_query(graph)
    factorization = get_factorization(IdentificationQuery(graph, conditions, treatments))
    terms = evaluator.evaluate_terms(factorization.identified_terms, query.assignment)
    mass, _ = contract_scaled([term.upper for term in terms], query.actions, batch_axis_count=len(query.actions))
    return np.asarray(mass > 0, dtype=float)
