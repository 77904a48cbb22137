"""`decide` on an SCM with continuous variables."""

from collections.abc import Mapping

from causal.formatting import format_list
from causal.scm.model import StructuralModel
from defendotron.decisions.diagnostics import describe_post_decision_variables
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.scm_decisions import evaluate_scm_decisions
from defendotron.results.recommendation import Option, Recommendation


def decide_in_scm(
    problem: DecisionProblem, scm: StructuralModel, evidence: Mapping[str, str], seed: int
) -> Recommendation:
    """Return the result of `decide` for `problem`, whose model is `scm`, given `evidence`."""
    evaluation = evaluate_scm_decisions(problem, scm, evidence, seed)
    best_action, meu = evaluation.ranking[0]
    post_decision = tuple(name for name in evaluation.vpi if name in problem.post_decision_variables)
    without_vpi = [name for name, vpi in evaluation.vpi.items() if vpi is None and name not in post_decision]
    note = f"For the VPI of {format_list(without_vpi)}, sample a table with simulate and decide on that."
    return Recommendation(
        action=best_action,
        meu=meu,
        standard_error=evaluation.standard_error or None,
        options=tuple(Option(action, utility) for action, utility in evaluation.ranking),
        ties=evaluation.ties,
        indistinguishable=evaluation.indistinguishable,
        vpi=evaluation.vpi,
        downstream=post_decision,
        decisions=problem.decisions,
        utility_nodes=problem.utility_nodes,
        utility=tuple(map(str, problem.terms)),
        given=dict(evidence),
        _post_decision_note=describe_post_decision_variables(problem, post_decision) if post_decision else "",
        notes=(note,) if without_vpi else (),
    )
