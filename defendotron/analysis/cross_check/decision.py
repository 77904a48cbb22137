"""Expected utilities, the MEU and VPIs, compared with the pgmpy backend and with pyAgrum's influence diagrams.

The pgmpy backend shares our decision logic, so it checks the probabilities. pyAgrum solves the whole problem itself.
"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from causal.factors.factor import Array
from causal.factors.variable import decode_states
from causal.formatting import format_assignment, format_list
from causal.inference.pgmpy_elimination import PgmpyNetwork
from causal.networks.bayesian_network import BayesianNetwork
from causal.networks.protocol import CausalModel
from causal.networks.pyagrum_adapter import PYAGRUM_ABSENT, compute_pyagrum_meu, is_pyagrum_installed
from defendotron.analysis.cross_check.comparison import CheckReport
from defendotron.analysis.cross_check.queries import Engine, QueryComparator, build_complete_network
from defendotron.decisions.evaluation import evaluate_decisions
from defendotron.decisions.expected_utility import compute_expected_utilities
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem

MAX_VPI_VARIABLES = 30

RELATIVE_TOLERANCE = 1e-9
"""The tolerance, as a fraction of the largest absolute utility."""

_Item = tuple[str, int | None]
"""An observation and its state, or the variable whose VPI is queried and None."""

_Query = Sequence[_Item]


def compare_decisions(problem: DecisionProblem, evidence: Evidence) -> CheckReport:
    """Return the comparisons on the network of `problem`, under its first candidate graph."""
    report = CheckReport([], [], {})
    network = build_complete_network(problem.source, problem.candidates.graphs[0], report.notes)
    if len(problem.fitted_models) > 1:
        report.notes.append(
            f"The decision is checked under the first of {len(problem.fitted_models)} candidate graphs."
        )
    tolerance = RELATIVE_TOLERANCE * sum(float(abs(term.values).max()) for term in problem.get_utility_factors(network))
    backend, given = PgmpyNetwork(network), tuple(evidence.items())
    format_utility = partial(_format_expected_utility, problem)
    QueryComparator[_Item](
        "decision", partial(_compute_utilities, problem, network), tolerance, lambda _: True, format_utility, report
    ).compare("expected utility of each action", "pgmpy", partial(_compute_utilities, problem, backend), [given])

    compute_native = cache(partial(_compute_value, problem, network))
    comparator = QueryComparator[_Item](
        "decision",
        lambda query: compute_native(tuple(query)),
        tolerance,
        lambda _: True,
        partial(_format_value, problem),
        report,
    )

    def compare_values(library: str, engine: Engine[_Item], names: Sequence[str]) -> None:
        comparator.compare("MEU", library, engine, [given])
        comparator.compare("VPI", library, engine, [((name, None), *given) for name in names])

    names = _select_vpi_variables(problem, network, evidence, report)
    compare_values("pgmpy", partial(_compute_value, problem, backend), names)
    descendants = problem.mutilated_graphs[0].descendants(problem.decisions)
    if not is_pyagrum_installed():
        report.skipped["decision: pyagrum"] = PYAGRUM_ABSENT
    elif observed_descendants := sorted(descendants.intersection(evidence)):
        reason = (
            f"An influence diagram cannot have evidence on {format_list(observed_descendants)}, after the decision."
        )
        report.skipped["decision: pyagrum"] = reason
    else:
        if skipped_names := [name for name in names if name in descendants]:
            subject = f"decision: VPI of {format_list(skipped_names, max_items=5)} by pyagrum"
            report.skipped[subject] = "In an influence diagram, a decision cannot observe its own descendant."
        engine = partial(_compute_pyagrum_value, problem, network)
        compare_values("pyagrum", engine, [name for name in names if name not in descendants])
    return report


def _select_vpi_variables(
    problem: DecisionProblem, network: BayesianNetwork, evidence: Evidence, report: CheckReport
) -> list[str]:
    """Return the variables that have a VPI, or the `MAX_VPI_VARIABLES` with the largest."""
    names = [name for name in problem.get_observable_variables(evidence) if name not in problem.later_stage_descendants]
    if len(names) <= MAX_VPI_VARIABLES:
        return names
    report.notes.append(f"The {MAX_VPI_VARIABLES} largest of {len(names):,} VPIs are checked.")
    vpi = evaluate_decisions(problem, network, evidence, names).vpi
    return sorted(names, key=lambda name: -np.nan_to_num(vpi[name].upper[0]))[:MAX_VPI_VARIABLES]


def _split_query(query: _Query) -> tuple[list[str], dict[str, int]]:
    """Return the variable whose VPI is queried, if any, and the evidence."""
    evidence = {name: state for name, state in query if state is not None}
    return [name for name, _ in query if name not in evidence], evidence


def _compute_utilities(problem: DecisionProblem, model: CausalModel, query: _Query) -> Array:
    return compute_expected_utilities(problem, model, _split_query(query)[1]).lower


def _compute_value(problem: DecisionProblem, model: CausalModel, query: _Query) -> Array:
    """Return the VPI that `query` names, and otherwise the MEU."""
    names, evidence = _split_query(query)
    if not names:
        return np.asarray(np.nanmax(_compute_utilities(problem, model, query)))
    return evaluate_decisions(problem, model, evidence, names).vpi[names[0]].lower


def _compute_pyagrum_value(problem: DecisionProblem, network: BayesianNetwork, query: _Query) -> Array:
    names, evidence = _split_query(query)

    def compute_meu(observed: Sequence[str]) -> float:
        known, information_sets = list(observed), {}
        for stage in problem.stages:
            known += [name for name in stage.observations if name not in known and name not in evidence]
            for decision in stage.decisions:
                information_sets[decision], known = known, [*known, decision]
        return compute_pyagrum_meu(network, problem.get_utility_factors(network), information_sets, evidence)

    return np.asarray(compute_meu(names) - compute_meu(()) if names else compute_meu(()))


def _format_value(problem: DecisionProblem, query: _Query, _: int) -> str:
    names = _split_query(query)[0]
    return (f"The VPI of {names[0]}" if names else "The MEU") + _format_evidence(problem, query)


def _format_expected_utility(problem: DecisionProblem, query: _Query, index: int) -> str:
    return (
        f"The expected utility of {format_assignment(problem.decode_action(index))}{_format_evidence(problem, query)}"
    )


def _format_evidence(problem: DecisionProblem, query: _Query) -> str:
    states = decode_states(problem.source.variables, _split_query(query)[1])
    return f" given {format_assignment(states)}" if states else ""
