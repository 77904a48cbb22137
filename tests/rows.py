"""Reading a dataset from public keywords, and comparing it with expected rows."""

from collections import Counter

from structure.io import read_table
from structure.preprocessing.options import ReadOptions
from structure.tables.dataset import MISSING_CODE


def read_dataset(source, selected_columns=None, required_columns=(), **keywords):
    options = ReadOptions.from_keywords(**keywords)
    return read_table(source, options, selected_columns=selected_columns, required_columns=required_columns)


def count_rows(dataset, names=None):
    """Return the count of each row of states. A missing value is None."""
    columns = [
        [None if code == MISSING_CODE else dataset.variables[name].states[code] for code in dataset.codes[name]]
        for name in names or dataset.variables
    ]
    counts = Counter()
    for row, weight in zip(zip(*columns, strict=True), dataset.weights.tolist(), strict=True):
        counts[row] += weight
    return counts


def get_content(dataset):
    """Return everything that a result can depend on, including the order of the distinct rows."""
    arrays = {("codes", name): column.tolist() for name, column in dataset.codes.items()}
    arrays |= {("numbers", name): column.tobytes() for name, column in dataset.continuous_columns.items()}
    return dict(dataset.variables), arrays, dataset.weights.tolist(), dict(dataset.report.set_aside)
