"""The row count and the preprocessing report behind an AIPW estimate."""

from collections.abc import Collection
from dataclasses import replace

from defendotron.models.estimands import Estimand
from defendotron.models.sources import ResultT
from structure.tables.dataset import PreprocessingReport, to_int_if_integral


def compute_estimand_provenance(estimand: Estimand, binned: Collection[str] = ()) -> tuple[float, PreprocessingReport]:
    """Return the scored row count, and the report on the columns used. Only those in `binned` were used as bins."""
    sample = estimand.scorers[0].nuisance.sample
    dataset, report = sample.table, sample.table.report
    covariates = set(estimand.covariates).union(*(scorer.adjustment_set for scorer in estimand.scorers))
    reported_names = covariates.union(sample.decisions, dataset.missing_at_random).intersection(dataset.variables)
    missing_as_level = covariates.intersection(report.blank).difference(dataset.missing_at_random, sample.decisions)
    propensity = filter(None, [estimand.scorers[0].nuisance.options.propensity])
    report = replace(
        report.restrict_to(reported_names.union(estimand.outcome_names, binned, propensity)),
        binned={name: bin_edges for name, bin_edges in report.binned.items() if name in binned},
        blank={name: count for name, count in report.blank.items() if name in reported_names},
        missing_as_level=tuple(sorted(missing_as_level)),
    )
    return to_int_if_integral(dataset.row_count - sample.excluded_count), report


def attach_estimand_provenance(result: ResultT, estimand: Estimand, binned: Collection[str] = ()) -> ResultT:
    """Return `result` with the row count and the report of `compute_estimand_provenance`."""
    row_count, report = compute_estimand_provenance(estimand, binned)
    return replace(result, rows=row_count, reading=report)
