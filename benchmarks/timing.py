"""Timing us and the peers on the same input, in the same run.

Each contender runs in a forked copy of this process, so that all start from the same data in memory and none warms a
cache for another. Its time is the best of up to five runs. Its memory is how far that process grew at its peak, or,
for a whole command, the peak of the command's process.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIME_BUDGET_SECONDS = 3


@dataclass
class Result:
    """A contender may return one of these itself, if it keeps its own time."""

    answer: Any
    seconds: float
    megabytes: float | None = None


class PeerNotInstalledError(Exception):
    """A peer is not installed."""


class Bench:
    def __init__(self, topic, only="", skip=()):
        self.only, self.skip, self.failure_count = only, skip, 0
        print(
            f"\n### {topic}\n\n| case | ours | peers (time, times ours, memory) | check |\n|---|---|---|---|",
            flush=True,
        )

    def is_selected(self, case):
        """Whether a case will be run, for skipping costly preparation."""
        return self.only in case

    def compare(self, case, ours, peers=None, *, check, per=1, limit=120):
        """Time `ours()` and each of `peers`, a dict from name to function, and print one row.

        `check(our_answer, {peer: answer})` asserts that the answers are right, and may return a remark. Times are
        divided by `per`. A contender that takes more than `limit` seconds is stopped.
        """
        if not self.is_selected(case):
            return
        our_result = _measure_in_child(ours, limit)
        if not isinstance(our_result, Result):
            self.failure_count += not our_result.startswith("skipped")
            print(f"| {case} | ({our_result}) | | no answer |", flush=True)
            return
        peer_results = {
            name: _measure_in_child(peer, limit) for name, peer in (peers or {}).items() if name not in self.skip
        }
        try:
            check_text = (
                check(our_result.answer, {n: r.answer for n, r in peer_results.items() if isinstance(r, Result)})
                or "passed"
            )
        except AssertionError as error:
            self.failure_count += 1
            check_text = f"WRONG {' '.join(str(error).split())[:200]}"
        peer_cells = "<br>".join(
            f"{name} {_format_cell(result, per, our_result)}" for name, result in peer_results.items()
        )
        print(f"| {case} | {_format_cell(our_result, per)} | {peer_cells} | {check_text} |", flush=True)


def run_process(*arguments):
    """Run a whole command, and return its output as the answer. `defendotron` and `python` mean this environment's."""
    start = {"defendotron": [sys.executable, "-m", "defendotron"], "python": [sys.executable]}.get(
        arguments[0], [arguments[0]]
    )
    # A child inherits the peak of the process that starts it, so a small one stands in between.
    completed = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *start, *map(str, arguments[1:])], capture_output=True, text=True
    )
    if completed.returncode:
        raise RuntimeError(completed.stderr[-300:])
    seconds, kilobytes = completed.stderr.split()[-2:]
    return Result(completed.stdout, float(seconds), int(kilobytes) / 1024)


_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print("", time.perf_counter() - start, usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def _format_cell(result, per, ours=None):
    if not isinstance(result, Result):
        return f"({result})"
    seconds = result.seconds / per
    parts = [f"{seconds:.3g} s" if seconds >= 0.1 else f"{seconds * 1000:.3g} ms"]
    parts += [f"{result.seconds / ours.seconds:.1f}×"] if ours else []
    parts += [f"{result.megabytes:.0f} MB"] if result.megabytes is not None else []
    return ", ".join(parts)


def _measure_in_child(contender, limit):
    """The best run, or the reason that there was none."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_run_repeatedly, args=(contender, sender))
    child.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(limit) else f"over {limit} s"
    except EOFError:
        return "crashed"
    finally:
        child.kill()
        child.join()


def _run_repeatedly(contender, sender):
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    runs, start_time = [], time.perf_counter()
    try:
        while len(runs) < 5 and time.perf_counter() - start_time < TIME_BUDGET_SECONDS:
            start = time.perf_counter()
            answer = contender()
            seconds = time.perf_counter() - start
            memory_growth = max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024 - resident, 0)
            runs.append(answer if isinstance(answer, Result) else Result(answer, seconds, memory_growth))
            runs = [min(runs, key=lambda run: run.seconds)] * len(runs)
        sender.send(runs[0])
    except PeerNotInstalledError as reason:
        sender.send(f"skipped: {reason}")
    except Exception as error:
        sender.send(f"{type(error).__name__}: {' '.join(str(error).split())[:200]}")
