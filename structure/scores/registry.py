"""Selection of the score for a dataset."""

from structure.scores.base import Score
from structure.scores.discrete import DiscreteScore
from structure.scores.gaussian import GaussianScore
from structure.scores.missing_data import AvailableCaseScore
from structure.stats.gaussian import is_all_continuous
from structure.tables.contingency import Counts


def create_score(counts: Counts, name: str | None = None) -> Score:
    """Return the score `name`, by default BIC. BIC and AIC are Gaussian if all columns are continuous."""
    name = name or "bic"
    joint_score = (GaussianScore if name != "bdeu" and is_all_continuous(counts.dataset) else DiscreteScore)(
        counts, name
    )
    return AvailableCaseScore(counts, joint_score) if counts.incomplete_columns else joint_score
