"""`identify`, which derives an estimand or finds a hedge, and the three rules of do-calculus."""

from itertools import combinations
from typing import Unpack

from causal.exceptions import InvalidParameterError, check_known
from causal.graphs.admg import Graph
from causal.identification.derivation import derive_by_criteria, derive_by_id, format_query, iter_id_steps
from causal.identification.do_calculus import check_rule
from causal.identification.expressions import find_arbitrary_variables
from causal.identification.hedges import build_hedge, find_identifying_measurements
from causal.identification.id_algorithm import IdentificationQuery, factorize_query
from causal.identification.printing import LATEX, TEXT, format_formula
from causal.syntax.identifiers import NamesLike, parse_names
from causal.syntax.query_parser import ParsedQuery, parse_query
from defendotron.api.graph_input import read_graph
from defendotron.api.graph_source import GraphSource
from defendotron.models.options import Source, SourceOptions
from defendotron.results.identification import IdentificationResult, RuleResult


def identify(source: Source, question: str | ParsedQuery, **options: Unpack[SourceOptions]) -> IdentificationResult:
    """Decide whether an interventional query is identifiable from the observed distribution, and derive its estimand.

    Args:
        source: A graph or its text, a model, or a table from which the graph is learned.
        question: A query such as `P(Y | do(X), W)`. Its states are ignored.
        **options: The options of `load`.

    Returns:
        The estimand and its derivation, or a hedge and the latent variables whose measurement would identify the query.
        If the DAGs of a learned equivalence class give different estimands, all of them.

    Raises:
        InvalidParameterError: `question` is a counterfactual, names an unknown or latent variable, or has a variable on
            both sides of the conditioning bar.

    >>> identify("X -> M -> Y; X <-> Y", "P(Y | do(X))").formula
    "Σ_{M} P(M | X) Σ_{X'} P(Y | M, X') P(X')"
    >>> identify("X -> Y; X <-> Y", "P(Y | do(X))").measure
    (('X <-> Y',),)
    """
    parsed = parse_query(question)
    if parsed.level == 3:
        raise InvalidParameterError(f"identify takes queries with do(...), and {parsed} is a counterfactual. Use ask.")
    outcomes, treatments, conditions = (
        frozenset(event.name for event in events) for events in (parsed.targets, parsed.interventions, parsed.evidence)
    )
    if repeated := sorted(outcomes & (treatments | conditions)):
        raise InvalidParameterError(f"{repeated[0]} is on both sides of the conditioning bar. Keep it on one.")
    graph_source = GraphSource.from_source(source, options, required_names=parsed.names)
    specified_graph = graph_source.specified_graph
    if latent := [name for name in parsed.names if specified_graph and name in specified_graph.latent]:
        raise InvalidParameterError(f"{latent[0]} is hidden, so it cannot be an outcome, a treatment or a condition.")
    candidates = graph_source.find_candidate_graphs(sorted(treatments), sorted(outcomes))
    queries = (
        IdentificationQuery(graph.project_latents(), outcomes, treatments, conditions - treatments)
        for graph in candidates.graphs
    )
    result, *others = map(_identify_on_graph, candidates.graphs, queries)
    formulas = tuple(dict.fromkeys(str(candidate.formula) for candidate in (result, *others)))
    if len(formulas) > 1:
        result = IdentificationResult(
            question=result.question,
            identifiable=False,
            candidates=formulas,
            unsettled=candidates.undirected_edges,
            notes=(candidates.orientation_hint,),
        )
    return graph_source.attach_provenance(result, candidates)


def rule_1(
    graph: Graph | str, y: NamesLike, z: NamesLike, *, do: NamesLike = None, given: NamesLike = None
) -> RuleResult:
    """Test rule 1, deletion of observations: P(y | do(x), z, w) = P(y | do(x), w).

    Args:
        graph: The causal graph, or its text.
        y: The outcomes.
        z: The conditioning variables to delete.
        do: The other intervened variables, x.
        given: The other conditioning variables, w.

    Returns:
        Whether the rule applies, with both sides of its equation, the mutilated graph and any active path.

    Raises:
        InvalidParameterError: A name is not in `graph` or is in two sets, or `y` or `z` is empty.

    >>> rule_1("Z -> X -> Y", "Y", "Z", do="X").reason
    'Rule 1: Y ⊥ Z | X in the graph without arrows into X.'
    """
    return _apply_rule(1, graph, y, z, do, given)


def rule_2(
    graph: Graph | str, y: NamesLike, z: NamesLike, *, do: NamesLike = None, given: NamesLike = None
) -> RuleResult:
    """Test rule 2, exchange of actions and observations: P(y | do(x), do(z), w) = P(y | do(x), z, w).

    Args:
        graph: The causal graph, or its text.
        y: The outcomes.
        z: The intervened variables to condition on instead.
        do: The other intervened variables, x.
        given: The other conditioning variables, w.

    Returns:
        Whether the rule applies, with both sides of its equation, the mutilated graph and any active path.

    Raises:
        InvalidParameterError: A name is not in `graph` or is in two sets, or `y` or `z` is empty.

    >>> rule_2("S -> V -> H; S -> H", "H", "V").open_path
    'H <- S -> V'
    >>> rule_2("S -> V -> H; S -> H", "H", "V", given="S").after
    'P(H | V, S)'
    """
    return _apply_rule(2, graph, y, z, do, given)


def rule_3(
    graph: Graph | str, y: NamesLike, z: NamesLike, *, do: NamesLike = None, given: NamesLike = None
) -> RuleResult:
    """Test rule 3, deletion of actions: P(y | do(x), do(z), w) = P(y | do(x), w).

    Args:
        graph: The causal graph, or its text.
        y: The outcomes.
        z: The intervened variables to delete.
        do: The other intervened variables, x.
        given: The other conditioning variables, w.

    Returns:
        Whether the rule applies, with both sides of its equation, the mutilated graph and any active path.

    Raises:
        InvalidParameterError: A name is not in `graph` or is in two sets, or `y` or `z` is empty.

    >>> rule_3("S -> V", "S", "V").applies, rule_3("S -> V -> W", "S", "V", given="W").applies
    (True, False)
    """
    return _apply_rule(3, graph, y, z, do, given)


def _apply_rule(rule: int, graph: Graph | str, *name_sets: NamesLike) -> RuleResult:
    graph = read_graph(graph)
    y, z, x, w = map(parse_names, name_sets)
    check_known(y + z + x + w, graph.nodes)
    if not y or not z:
        raise InvalidParameterError("y and z must each contain at least one variable.")
    for first, second in combinations((y, z, x, w), 2):
        if repeated := [name for name in first if name in second]:
            raise InvalidParameterError(f"{repeated[0]} is in two of y, z, do and given, which must be disjoint.")
    return RuleResult.from_check(check_rule(rule, graph, y, z, x, w))


def _identify_on_graph(full_graph: Graph, query: IdentificationQuery) -> IdentificationResult:
    """Identify `query`, whose graph is the latent projection of `full_graph`."""
    factorization = factorize_query(query)
    if unidentified := next(factorization.iter_unidentified(), None):
        return IdentificationResult(
            question=format_query(query),
            identifiable=False,
            steps=tuple(iter_id_steps(query, factorization)),
            hedge=build_hedge(unidentified),
            measure=tuple(map(tuple, find_identifying_measurements(full_graph, factorization))),
        )
    method, formula, steps = derive_by_criteria(query) or derive_by_id(query, factorization)
    reserved_names = query.treatments | query.conditions
    return IdentificationResult(
        question=format_query(query),
        identifiable=True,
        formula=format_formula(formula, TEXT, reserved_names),
        latex=format_formula(formula, LATEX, reserved_names),
        method=method,
        free=tuple(find_arbitrary_variables(formula)),
        steps=steps,
    )
