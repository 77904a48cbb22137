"""The SHD of each method from the true CPDAG, on five public networks at three sample sizes, as a Markdown table.

python -m benchmarks.accuracy [--out DIR] [NETWORK ...]

With --out, each network's experiment is recorded in its own directory, and the same command resumes.
"""

import argparse
from pathlib import Path
from statistics import fmean

from benchmarks.inputs import load_network
from defendotron import experiment

NETWORKS = ("asia", "sachs", "child", "alarm", "hepar2")
METHODS = ("auto", "hc", "ges", "pc", "pc:alpha=0.01", "fci")
ROWS = (1000, 10_000, 100_000)
REPEATS = 3


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS, metavar="NETWORK")
    parser.add_argument("--out", type=Path, metavar="DIR")
    options = parser.parse_args()
    print(f"| network | rows | {' | '.join(f'`{method}`' for method in METHODS)} |\n|---{'|--:' * (len(METHODS) + 1)}|")
    table = []
    for name in options.networks:
        source, out = load_network(name), options.out and options.out / name
        summary = experiment(source, methods=METHODS, rows=ROWS, repeats=REPEATS, out=out).summary
        for rows in ROWS:
            table.append(
                [result.shd if result.finished == result.runs else None for result in summary if result.rows == rows]
            )
            print(
                f"| {name} ({len(source.graph.directed_edges)} edges) | {rows:,} | {format_cells(table[-1])} |",
                flush=True,
            )
    means = [None if None in column else fmean(column) for column in zip(*table, strict=True)]
    print(f"| mean | | {format_cells(means)} |")


def format_cells(distances):
    """Return the mean distances as table cells, with the lowest in bold."""
    minimum = min(shd for shd in distances if shd is not None)
    cells = ("refused" if shd is None else f"**{shd:.1f}**" if shd == minimum else f"{shd:.1f}" for shd in distances)
    return " | ".join(cells)


if __name__ == "__main__":
    main()
