"""Write adbot-stand-in.csv: a million rows of the ad model, as a table of counts.

The log behind the published ad analysis is not public. These probabilities are the likeliest ones, for a real sample of
10,000 rows from the same course (Andrew Forney's, at Loyola Marymount University), among those that give the published
answers. So the stand-in agrees with them by construction. It tests the software, and is no evidence for the analysis.

Run it as `python data/make_adbot_stand_in.py`.
"""

from itertools import product
from math import prod
from pathlib import Path

ROWS = 1_000_000

# For each variable: its parents, and P(variable = 1), P(variable = 2), ... for each of their joint states in turn.
TABLES: dict[str, tuple[tuple[str, ...], list[tuple[float, ...]]]] = {
    "Ad1": ((), [(0.5,)]),
    "Ad2": ((), [(0.5,)]),
    "P": ((), [(0.5,)]),
    "A": ((), [(0.5,)]),
    "G": (("Ad1", "P"), [(0.783805,), (0.459103,), (0.191289,), (0.951928,)]),
    "S": (
        ("Ad1", "F", "G"),
        [
            (0.227351, 0.254515),
            (0.008642, 0.196736),
            (0.533363, 0.192523),
            (0.197211, 0.548093),
            (0.135735, 0.47139),
            (0.432419, 0.039631),
            (0.455072, 0.406341),
            (0.40376, 0.146818),
        ],
    ),
    "T": (("A", "P"), [(0.475041,), (0.734848,), (0.687671,), (0.067303,)]),
    "F": (("A", "Ad2"), [(0.087068,), (0.225757,), (0.712456,), (0.506611,)]),
    "H": (("A",), [(0.049188,), (0.69455,)]),
    "I": (("H",), [(0.303398,), (0.789601,)]),
}


def get_probability(name: str, row: dict[str, int]) -> float:
    """Return P(name | parents) in one row. The parents are binary, so their states are the bits of an index."""
    parents, table = TABLES[name]
    probabilities = table[sum(row[parent] << index for index, parent in enumerate(reversed(parents)))]
    return probabilities[row[name] - 1] if row[name] else 1 - sum(probabilities)


def build_stand_in() -> str:
    """The table as text. Counts are rounded down, and the rows left over go to the largest remainders."""
    states = [range(len(table[0]) + 1) for _, table in TABLES.values()]
    rows = [dict(zip(TABLES, row, strict=True)) for row in product(*states)]
    expected = [ROWS * prod(get_probability(name, row) for name in row) for row in rows]
    counts = [int(number) for number in expected]
    for index in sorted(range(len(rows)), key=lambda index: counts[index] - expected[index])[: ROWS - sum(counts)]:
        counts[index] += 1
    lines = [[*TABLES, "n"], *([*row.values(), count] for row, count in zip(rows, counts, strict=True) if count)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


if __name__ == "__main__":
    Path(__file__).with_name("adbot-stand-in.csv").write_text(build_stand_in(), encoding="utf-8", newline="")
