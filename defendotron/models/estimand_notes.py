"""The notes on a counterfactual result that was estimated from the AIPW scores."""

from collections.abc import Collection

from defendotron.models.estimands import Estimand
from structure.effects.diagnostics import describe_adjustment, describe_cautions, describe_violations
from structure.effects.outcomes import Outcome


def describe_estimand(estimand: Estimand, outcome: Outcome, actions: Collection[int]) -> tuple[str, ...]:
    """Return the adjustment, the positivity and overlap cautions for `actions`, and the assumptions."""
    scorer = estimand.scorers[0]
    values = scorer.get_scores(outcome).population_values
    return (
        *([describe_adjustment(scorer.nuisance)] if estimand.adjustment_set is not None else []),
        *describe_violations(scorer.nuisance, values, actions),
        *describe_cautions(scorer.nuisance, values, actions),
        *estimand.assumed_graphs.notes,
    )
