"""The notes that accompany a decision: its assumptions, its warnings, and the parameters that would change them."""

from collections.abc import Iterable, Iterator, Sequence

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from causal.factors.variable import decode_states
from causal.formatting import format_assignment, format_count, format_list
from causal.syntax.identifiers import quote_name
from defendotron.decisions.dominance import Ranking
from defendotron.decisions.evaluation import DecisionSolution
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.score_model import ScoreModel
from structure.effects.diagnostics import describe_adjustment, describe_cautions

MIN_EFFECTIVE_SAMPLE_SIZE = 30
"""The bootstrap understates the uncertainty of an action whose effective sample size is below this."""


def describe_assumptions(problem: DecisionProblem, evidence: Evidence) -> Iterator[str]:
    """Yield the notes that apply to every result of `problem`."""
    for name in problem.decisions:
        if problem.source.variables[name].cuts is not None:
            yield (
                f"{name} is continuous, so each action is a bin of it, with the values that the data have there. "
                f"Set the bins with {format_parameter('bins')}, or pass {format_parameter('states', quote_name(name))} "
                "to rank every value."
            )
    if problem.estimand and isinstance(model := problem.fitted_models[0], ScoreModel):
        nuisance, values = model.scorer.nuisance, model.estimate_values(problem, evidence)
        if len(problem.fitted_models) == 1:
            yield describe_adjustment(nuisance)
        yield from describe_cautions(nuisance, values, range(len(values.means)), check_overlap=not evidence)
    yield from problem.candidates.notes
    yield from _describe_learned_parents(problem)


def describe_post_decision_variables(problem: DecisionProblem, names: Sequence[str]) -> str:
    """Return why `names` are post-decision variables, and how to declare otherwise."""
    verb = "are" if len(names) > 1 else "is"
    ancestors = [name for name in problem.decisions if not problem.find_descendants([name]).isdisjoint(names)]
    if not ancestors or set(names) <= set(problem.source.roles.after):
        return f"{format_list(names)} {verb} measured after {format_list(problem.decisions)}."
    is_learned = problem.candidates.is_learned
    holds_in_all_graphs = all(graph.descendants(ancestors).issuperset(names) for graph in problem.mutilated_graphs)
    if not holds_in_all_graphs or (problem.estimand and is_learned):
        verb = "may be"
    remedy = format_parameter("before", quote_name(names[0])) + ("" if is_learned else ", with a graph that agrees")
    return (
        f"{format_list(names)} {verb} caused by {format_list(ancestors, 'or')}. "
        f"If {names[0]} is known beforehand, pass {remedy}."
    )


def check_pre_decision(problem: DecisionProblem, names: Iterable[str]) -> None:
    """Raise InvalidParameterError if one of `names` is a post-decision variable."""
    for name in names:
        if name in problem.post_decision_variables:
            raise InvalidParameterError(
                f"{name} cannot be observed before the decision. {describe_post_decision_variables(problem, [name])}"
            )


def describe_evidence(problem: DecisionProblem, evidence: Evidence, ranking: Ranking) -> Iterator[str]:
    """Yield warnings on post-decision evidence, and on evidence that has probability 0 under some action."""
    post_decision = problem.post_decision_variables.difference(problem.outcomes)
    if states := {name: state for name, state in evidence.items() if name in post_decision}:
        yield (
            f"{describe_post_decision_variables(problem, list(states))} Otherwise each expected utility is conditional "
            f"on {format_assignment(decode_states(problem.source.variables, states))} after the action."
        )
    if None in ranking.utilities:
        condition = "never occurs in the data" if problem.source.dataset else "has probability 0"
        yield f"An action is ruled out if the evidence {condition} under it."


def describe_bounds(solution: DecisionSolution) -> Iterable[str]:
    """Return why an expected utility or, if none is, a VPI is only bounded within one graph."""
    evaluations = solution.evaluations
    if any(utility and utility.bounds for utility in solution.ranking.utilities):
        tables = [evaluation.utilities for evaluation in evaluations]
    elif bounded := [name for name, vpi in solution.vpi.items() if vpi.bounds]:
        tables = [evaluation.vpi.get(bounded[0], evaluation.utilities) for evaluation in evaluations]
    else:
        return ()
    return dict.fromkeys(note for table in tables for note in table.diagnostics)


def describe_rare_actions(problem: DecisionProblem) -> Iterator[str]:
    """Yield a warning on the actions with a small Kish effective sample size under inverse propensity weights."""
    rare_actions = []
    for name in problem.decisions:
        parents = problem.candidates.graphs[0].project_latents().parents(name)
        states = problem.source.variables[name].states
        counts = problem.source.counts.tabulate([*parents, name]).values.reshape(-1, len(states))
        weights = counts.sum(axis=1, keepdims=True) / max(counts.sum(), 1e-300) * (counts > 0)
        effective_sizes = weights.sum(axis=0) ** 2 / (weights**2 / counts.clip(1e-300)).sum(axis=0).clip(1e-300)
        for state, row_count, size in zip(states, counts.sum(axis=0), effective_sizes, strict=True):
            if 0 < size < MIN_EFFECTIVE_SAMPLE_SIZE:
                prefix = "" if round(size) == round(row_count) else "effective sample size of "
                rare_actions.append(f"{name}={state} ({prefix}{format_count(round(size), 'row')})")
    if rare_actions:
        yield f"Confidence intervals are too narrow for rarely taken actions: {format_list(rare_actions, max_items=5)}."


def _describe_learned_parents(problem: DecisionProblem) -> Iterator[str]:
    """If some variables are declared pre-treatment, name the other parents of each decision, which were learned."""
    if (discovery := problem.candidates.discovery) is None or not problem.source.roles.pre_treatment:
        return
    for name in problem.decisions:
        parents = {parent for graph in problem.candidates.graphs for parent in graph.parents(name)}
        parents -= {*problem.post_decision_variables, *problem.decisions}
        if learned := sorted(parent for parent in parents if not discovery.knowledge.precedes(parent, name)):
            tiers = format_parameter("tiers", f"{quote_name(name)} < {', '.join(map(quote_name, learned))}")
            yield f"Structure learning put {format_list(learned)} before {name}. If that is wrong, pass {tiers}."
