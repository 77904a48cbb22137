"""Recognition of known formats that are not read, so that they are refused by name and never parsed as a table."""

import re
from collections.abc import Sequence
from pathlib import Path

from causal.exceptions import InvalidDataError
from causal.factors.variable import parse_finite_number

_FORMAT_BY_SUFFIX = {
    **dict.fromkeys((".dne", ".dnet", ".neta"), "a Netica network"),
    ".dsc": "a network in Microsoft's DSC format",
    ".dsl": "a network in GeNIe's former DSL format",
    ".elv": "an Elvira network",
    ".xbn": "a network in Microsoft's XBN format",
    ".uai": "a network in the UAI competition format",
    ".pgmx": "an OpenMarkov ProbModelXML network",
    ".oobn": "a Hugin object-oriented network",
    ".hkb": "a Hugin knowledge base",
    ".o3prm": "an aGrUM O3PRM model",
    ".xbl": "a BayesiaLab network",
}
_TEXT_SUFFIXES = ("", ".txt", ".csv", ".tsv", ".dat", ".cov")
_MAX_SNIFFED_BYTES = 65_536


def reject_foreign_format(path: Path, suffix: str) -> None:
    """Raise InvalidDataError if the file `path`, whose format extension is `suffix`, has a known unsupported format."""
    if suffix in _FORMAT_BY_SUFFIX:
        raise InvalidDataError(
            f"{path.name} is {_FORMAT_BY_SUFFIX[suffix]}, which is not read. Convert it to BIF, XMLBIF, NET or XDSL."
        )
    if suffix not in _TEXT_SUFFIXES or not path.is_file():  # Reading from a pipe would consume it.
        return
    try:
        with path.open("rb") as file:
            lines = file.read(_MAX_SNIFFED_BYTES).decode("utf-8-sig", "replace").strip().splitlines()
    except OSError:  # The table reader reports it.
        return
    if lines and lines[0].strip() == "/knowledge":
        raise InvalidDataError(f"{path.name} is a Tetrad knowledge file, which is neither a table nor a model.")
    if _is_tetrad_covariance(lines) or _is_labeled_symmetric_matrix(lines):
        raise InvalidDataError(
            f"{path.name} is a covariance or correlation matrix, which is not read. Give the table that it was "
            "computed from, with one row for each observation."
        )


def _is_tetrad_covariance(lines: Sequence[str]) -> bool:
    """Return whether `lines` are a sample size, the variable names, and the first rows of a lower triangle."""
    rows = [_split_fields(line) for line in lines[:8] if line.strip() and not line.lower().startswith("/covariance")]
    if len(rows) < 4 or len(rows[0]) != 1 or not rows[0][0].isdigit():
        return False
    return all(
        len(row) == length and None not in map(parse_finite_number, row) for length, row in enumerate(rows[2:], start=1)
    )


def _is_labeled_symmetric_matrix(lines: Sequence[str]) -> bool:
    """Return whether `lines` are a symmetric matrix with a positive diagonal, whose row labels repeat its header."""
    size = len(lines) - 1
    if size < 2 or len(header := _split_fields(lines[0])) not in (size, size + 1):
        return False
    rows = [_split_fields(line) for line in lines[1:]]
    if [row[:1] for row in rows] != [[name] for name in header[-size:]] or any(len(row) != size + 1 for row in rows):
        return False
    values = [[parse_finite_number(field.replace(",", ".")) or 0.0 for field in row[1:]] for row in rows]
    return all(
        values[i][i] > 0 and abs(values[i][j] - values[j][i]) <= 1e-6 * abs(values[i][j])
        for i in range(size)
        for j in range(i + 1)
    )


def _split_fields(line: str) -> list[str]:
    separator = next((character for character in "\t;," if character in line), r"\s")
    return [field.strip(' "') for field in re.split(separator, line) if field.strip(' "')]
