"""The constraint-based methods, PC and FCI: the choice of test, the skeleton search, and then the orientation.

Columns are processed in the order of their names, so the result does not depend on the dataset's column order. FCI's
orientation rules come from causal-learn. The skeleton search is native, because causal-learn spends most of its time
in its graph objects; cross-check tests compare the two.
"""

import numpy as np

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError
from causal.formatting import format_list
from structure.discovery.background_knowledge import BackgroundKnowledge
from structure.discovery.options import DiscoveryOptions
from structure.discovery.pc import run_pc
from structure.discovery.result import DiscoveryResult
from structure.discovery.skeleton import find_skeleton
from structure.stats.chi_square import ChiSquareTest
from structure.stats.ci_test import CITest
from structure.stats.fisher_z import FisherZTest
from structure.stats.gaussian import is_all_continuous
from structure.tables.contingency import Counts

DEFAULT_ALPHA = 0.05


def run_constraint_search(
    method: str, counts: Counts, knowledge: BackgroundKnowledge, options: DiscoveryOptions
) -> DiscoveryResult:
    """Return the result of `method`, which is "pc" or "fci"."""
    test = create_ci_test(counts, options.test)
    required = np.zeros((len(test.names),) * 2, dtype=bool)
    for edge in knowledge.required:
        x, y = map(test.names.index, edge)
        required[x, y] = required[y, x] = True
    skeleton = find_skeleton(test, options.alpha or DEFAULT_ALPHA, required)
    if method == "pc":
        return run_pc(skeleton, knowledge, tuple(counts.dataset.variables))
    from structure.discovery.fci import run_fci

    return run_fci(skeleton, knowledge, tuple(counts.dataset.variables))


def select_ci_test(counts: Counts, name: str | None = None) -> str:
    """Return `name` if it suits the columns. The default is Fisher's z if all are continuous, and otherwise chi2."""
    if name == "fisherz":
        check_continuous(counts, "Fisher's z")
    return name or ("fisherz" if is_all_continuous(counts.dataset) else "chi2")


def create_ci_test(counts: Counts, name: str | None = None) -> CITest:
    """Return the test `name`, or the default of `select_ci_test`."""
    name = select_ci_test(counts, name)
    return FisherZTest(counts) if name == "fisherz" else ChiSquareTest(counts, likelihood_ratio=name == "g2")


def check_continuous(counts: Counts, method_name: str) -> None:
    """Raise InvalidDataError if any column is categorical."""
    if categorical := [name for name in counts.dataset.variables if name not in counts.dataset.continuous_columns]:
        raise InvalidDataError(
            f"{method_name} requires numeric, continuous columns, and these are categorical: "
            f"{format_list(categorical, max_items=5)}. Use the default method, exclude them with "
            f"{format_parameter('drop')}, or name them in {format_parameter('numeric')} if they are quantities."
        )
