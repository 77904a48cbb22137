"""Encodes the columns of a DataFrame of records in the states of a problem's variables."""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidDataError
from causal.factors.factor import Array
from causal.factors.variable import Variable, parse_finite_number
from causal.syntax.identifiers import AssignmentLike, parse_assignment, to_state_label
from defendotron.decisions.influence_diagram import Evidence
from defendotron.decisions.problem import DecisionProblem
from defendotron.decisions.utility import UtilityLike, UtilityTerm, parse_utility
from defendotron.models.sources import ModelSource
from structure.io import encode_column, parse_numeric_column
from structure.io.records import EncodedCells
from structure.preprocessing.options import match_column_names
from structure.tables.dataset import MISSING_CODE, Dataset, build_dataset

_MISSPELLING_SIMILARITY = 0.8
_NON_DIGITS = re.compile(r"\D")


def read_row_weights(records: pd.DataFrame, source: ModelSource) -> Array | None:
    """Return the frequency weights of `records`, or None if they lack the count column of `source`."""
    count_column = source.read_options.count
    if count_column is None or count_column not in (labels := map_column_labels(records, [count_column])):
        return None
    weights: Array = parse_numeric_column(records[labels[count_column]])
    if not (is_valid := weights >= 0).all():
        raise InvalidDataError(
            f"The count column {count_column} is missing or negative in row {records.index[is_valid.argmin()]}."
        )
    return weights


def encode_log(records: pd.DataFrame, problem: DecisionProblem) -> Dataset:
    """Return `records` as a dataset over the variables of `problem`.

    A level that the source lacks is a new state of an outcome that has a utility, and is otherwise missing.
    """
    source = problem.source
    columns = {name: records[label] for name, label in map_column_labels(records, source.names).items()}
    variables = {name: variable for name, variable in source.variables.items() if name in columns}
    outcome_terms = {term.name: term for term in problem.terms if term.name not in problem.decisions}
    for name in outcome_terms.keys() & variables.keys():
        variables[name] = _add_outcome_states(variables[name], outcome_terms[name], columns[name])
    codes = {
        name: read_states(columns[name], variable, source, {}, name not in outcome_terms).codes
        for name, variable in variables.items()
    }
    continuous_columns = {}
    for name in (name for name, variable in variables.items() if variable.cuts is not None):
        values = parse_numeric_column(columns[name], variables[name])
        fill_value = parse_finite_number(get_fill_values(source).get(name, ""))
        continuous_columns[name] = values if fill_value is None else np.nan_to_num(values, nan=fill_value)
    log = build_dataset(variables, codes, read_row_weights(records, source), continuous_columns)
    return replace(log, report=replace(log.report, units=source.dataset.report.units if source.dataset else {}))


def restrict_utility(utility: UtilityLike, log: pd.DataFrame, blank: AssignmentLike) -> UtilityLike:
    """Return `utility` without the states that `log` lacks, as a cross-validation fold may lack a rare one."""
    restricted, fill_values = [], parse_assignment(blank, format_parameter("blank"))
    for term in parse_utility(utility):
        values = term.values or ()
        if values and term.name in (labels := map_column_labels(log, [term.name])):
            variable = Variable(term.name, tuple(state for state, _ in values))
            cells = encode_column(log[labels[term.name]], variable, allow_unknown=True)
            if not cells.has_unseen_values and len(codes := np.setdiff1d(cells.codes, [MISSING_CODE])):
                fill_value = fill_values.get(term.name)
                values = tuple(pair for code, pair in enumerate(values) if code in codes or pair[0] == fill_value)
        restricted.append(str(replace(term, values=values or None)))
    return restricted


def _add_outcome_states(variable: Variable, term: UtilityTerm, column: pd.Series) -> Variable:
    if variable.cuts is not None:
        return variable
    if term.values is None:
        values = parse_numeric_column(column, variable)
        labels = pd.Series(map(to_state_label, np.unique(values[~np.isnan(values)]).tolist()), dtype=str)
    else:
        labels = pd.Series([state for state, _ in term.values])
    is_new = encode_column(labels, variable, allow_unknown=True).codes == MISSING_CODE
    return replace(variable, states=(*variable.states, *labels[is_new]))


def find_absent_columns(labels: Iterable[Any], names: Iterable[str], source: ModelSource) -> list[str]:
    """Return the `names` that are not among the column `labels`. Raise InvalidDataError if one seems misspelt."""
    known = {*source.names, *(source.dataset.report.set_aside if source.dataset else ())}
    header = match_column_names(list(map(str, labels)), source.names)
    absent = [name for name in names if name not in header]
    unknown = {label.casefold(): label for label in header if label not in known}
    for name in absent:
        # Names that differ in their digits, such as x1 and x10, are different columns.
        candidates = [key for key in unknown if _NON_DIGITS.sub("", key) == _NON_DIGITS.sub("", name)]
        if matches := get_close_matches(name.casefold(), candidates, n=1, cutoff=_MISSPELLING_SIMILARITY):
            raise InvalidDataError(
                f'The records have no column "{name}", but have "{unknown[matches[0]]}". Rename it, or add an empty '
                f'column "{name}" if they are different variables.'
            )
    return absent


def map_column_labels(records: pd.DataFrame, names: Iterable[str]) -> dict[str, Any]:
    """Return the column labels of `records`, which need not be strings, keyed by their spelling in `names`."""
    return dict(zip(match_column_names([str(label) for label in records.columns], names), records.columns, strict=True))


def read_states(
    column: pd.Series, variable: Variable, source: ModelSource, evidence: Evidence, allow_unknown: bool = False
) -> EncodedCells:
    """Return the state indices of `column`. A missing value takes its state from `evidence`, or else its fill value."""
    name, fill_values = variable.name, get_fill_values(source)
    cells = encode_column(column, variable, allow_unknown)
    default = evidence.get(name, variable.index(fill_values[name]) if name in fill_values else MISSING_CODE)
    if default == MISSING_CODE:
        return cells
    return cells._replace(codes=np.where(cells.codes == MISSING_CODE, default, cells.codes))


def get_fill_values(source: ModelSource) -> dict[str, str]:
    """Return the values that the parameter `blank` substitutes for missing values."""
    return {name: value for name, value in source.read_options.blank.items() if value != "unknown"}
