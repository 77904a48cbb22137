"""The output directory of an experiment, from which it can be resumed and reproduced.

Each run is appended to a journal as soon as it ends, so a killed process loses no finished run. The CSV file is
rewritten from the same runs, at most once a second and at the end.
"""

import json
import platform
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from causal.diagnostics import format_parameter
from causal.exceptions import InvalidParameterError
from structure.experiments.runner import Run
from structure.files import FilePath, read_text, write_atomically

JOURNAL_FILE, RUNS_FILE, SETTINGS_FILE, PLOT_FILE = "journal.jsonl", "runs.csv", "settings.json", "plot.png"
LOCK_FILE = ".lock"

RunKey = tuple[str, int, int, int | None]

_LIBRARIES = ("causal-learn", "numpy", "pandas", "pgmpy", "scikit-learn", "scipy")

RUN_KEYS = {
    "method": "method",
    "rows": "rows",
    "seed": "seed",
    "fold": "fold",
    "shd": "shd",
    "precision": "precision",
    "recall": "recall",
    "arrow_precision": "arrow_precision",
    "arrow_recall": "arrow_recall",
    "edges": "edges",
    "bic": "bic",
    "log_likelihood": "log_likelihood",
    "seconds": "seconds",
    "status": "status",
    "error": "error",
}
"""Maps each key of a journal entry, which is also a CSV column, to its field of `Run`. The keys are the file format."""


def get_run_key(run: Run) -> RunKey:
    return run.method, run.rows, run.seed, run.fold


def _serialize_run(run: Run) -> dict[str, Any]:
    return {key: getattr(run, field_name) for key, field_name in RUN_KEYS.items()}


def _deserialize_run(entry: Mapping[str, Any]) -> Run:
    return Run(**{field_name: entry[key] for key, field_name in RUN_KEYS.items()})


def get_library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


@contextmanager
def lock_directory(output_directory: FilePath) -> Iterator[None]:
    """Create `output_directory`, and exclude other experiments from it until the block or the process ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(Path(output_directory, LOCK_FILE), blocking=False)
    with _translate_os_errors(output_directory):
        Path(output_directory).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InvalidParameterError(
                f"Another experiment is running in {output_directory}. Wait for it to end, or choose another "
                f"{format_parameter('out')}."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _translate_os_errors(output_directory: FilePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InvalidParameterError(f"The directory {output_directory} cannot be written: {error.strerror}.") from None


class Checkpoint:
    """The `runs` in a locked directory, without those whose method's version differs from `method_versions`."""

    def __init__(
        self, output_directory: FilePath, settings: Mapping[str, Any], method_versions: Mapping[str, str]
    ) -> None:
        self.output_directory, self._method_versions, self._last_write_time = (
            Path(output_directory),
            method_versions,
            0.0,
        )
        self.runs: dict[RunKey, Run] = {}
        _check_compatible(self.output_directory, settings)
        with write_atomically(self.output_directory / SETTINGS_FILE) as temporary_path:
            temporary_path.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        journal = self.output_directory / JOURNAL_FILE
        lines = read_text(journal).split("\n") if journal.exists() else [""]
        for line in lines:
            # A killed process can truncate the last line. That run is then repeated.
            with suppress(ValueError, TypeError, KeyError):
                entry = json.loads(line)
                run = _deserialize_run(entry["run"])
                if method_versions.get(run.method, entry["code"]) == entry["code"]:
                    self.runs[get_run_key(run)] = run
        if lines[-1]:
            self._append_line("")

    def add_run(self, run: Run) -> None:
        self._append_line(json.dumps({"code": self._method_versions[run.method], "run": _serialize_run(run)}))
        self.runs[get_run_key(run)] = run
        if time.monotonic() - self._last_write_time > 1:
            self.write_table()

    def write_table(self, leading_keys: Iterable[RunKey] = ()) -> None:
        """Write every recorded run to the CSV file, starting with those of `leading_keys` in that order."""
        import pandas as pd

        from structure.io.writer import write_table

        runs = [self.runs[key] for key in dict.fromkeys([*leading_keys, *self.runs]) if key in self.runs]
        frame = pd.DataFrame(map(_serialize_run, runs), columns=list(RUN_KEYS))
        write_table(self.output_directory / RUNS_FILE, [frame.astype(dict.fromkeys(["fold", "shd", "edges"], "Int64"))])
        self._last_write_time = time.monotonic()

    def _append_line(self, line: str) -> None:
        with (
            _translate_os_errors(self.output_directory),
            (self.output_directory / JOURNAL_FILE).open("a", encoding="utf-8") as journal,
        ):
            journal.write(line + "\n")


def _check_compatible(output_directory: Path, settings: Mapping[str, Any]) -> None:
    """Raise InvalidParameterError if the directory has incomparable runs, or files that no experiment wrote."""
    if not (
        existing := [
            name for name in (SETTINGS_FILE, RUNS_FILE, PLOT_FILE, JOURNAL_FILE) if (output_directory / name).exists()
        ]
    ):
        return
    differences = {
        "fingerprint": "another model, table or true graph",
        "folds": f"another value of {format_parameter('folds')}",
        "versions": "other library versions",
    }
    try:
        recorded = json.loads(read_text(output_directory / SETTINGS_FILE))
        changed = [description for name, description in differences.items() if recorded[name] != settings[name]]
    except (ValueError, TypeError, KeyError):
        raise InvalidParameterError(
            f"{output_directory / existing[0]} is not from an experiment, and is never replaced. Choose "
            f"another {format_parameter('out')}."
        ) from None
    if changed:
        raise InvalidParameterError(
            f"{output_directory} holds an experiment with {changed[0]}, whose runs are not comparable. "
            f"Choose another {format_parameter('out')}, or delete that directory."
        )


@contextmanager
def open_checkpoint(
    output_directory: FilePath, settings: Mapping[str, Any], method_versions: Mapping[str, str]
) -> Iterator[Checkpoint]:
    """Yield the checkpoint of `output_directory`, which is locked meanwhile."""
    _check_compatible(Path(output_directory), settings)  # A directory that is refused gets no lock file.
    with lock_directory(output_directory):
        yield Checkpoint(output_directory, settings, method_versions)
