"""Run the benchmark topics, each in a process of its own, and print their tables as Markdown."""

import argparse
import os
import platform
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import Bench

TOPICS = sorted(path.stem for path in (Path(__file__).parent / "topics").glob("[!_]*.py"))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("topics", nargs="*", metavar="TOPIC", help=f"any of {', '.join(TOPICS)}; all by default")
    parser.add_argument("-k", default="", metavar="TEXT", help="only the cases whose name contains this")
    parser.add_argument("--skip", action="append", default=[], metavar="PEER", help="leave out a slow peer")
    options = parser.parse_args()
    if unknown := set(options.topics) - set(TOPICS):
        parser.error(f"no such topic: {', '.join(sorted(unknown))}")
    if len(options.topics) == 1:
        bench = Bench(options.topics[0], options.k, options.skip)
        import_module(f"benchmarks.topics.{options.topics[0]}").run_benchmarks(bench)
        return int(bench.failure_count > 0)
    libraries = ", ".join(f"{name} {version(name)}" for name in ("numpy", "pgmpy", "causal-learn", "dowhy", "pyagrum"))
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, {libraries}", flush=True)
    same = ["-k", options.k, *(f"--skip={peer}" for peer in options.skip)]
    return max(subprocess.call([sys.executable, "-m", "benchmarks", t, *same]) for t in options.topics or TOPICS)


if __name__ == "__main__":
    sys.exit(main())
