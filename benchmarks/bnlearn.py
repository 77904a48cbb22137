"""R's bnlearn as a baseline. The call is timed inside R, with the data already in memory."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import PeerNotInstalledError, Result

_NOT_INSTALLED = 3
_SCRIPT = """
if (!suppressMessages(require(bnlearn, quietly = TRUE))) quit(status = {not_installed})
values <- matrix(readBin("values", "double", {rows} * {columns}), {rows})
data <- as.data.frame(values)
states <- as.logical(c({states}))
data[states] <- lapply(data[states], function(column) factor(as.integer(column)))
set.seed(1)
seconds <- system.time(result <- suppressWarnings({call}))[["elapsed"]]
write.csv(if (inherits(result, "bn")) arcs(result) else as.data.frame(result), "result.csv", row.names = FALSE)
cat(seconds)
"""


def make_bnlearn_runner(frame, call):
    """Return a function that runs an R call on `data`, such as "hc(data)" or "boot.strength(data, R = 10)".

    Float columns stay numeric, and the others become factors. The result is a DataFrame with `from` and `to` in the
    frame's column names: a graph's arcs, with an undirected edge in both directions, or the table that the call
    returns.
    """

    def run_bnlearn():
        if not (program := shutil.which("Rscript")):
            raise PeerNotInstalledError("Rscript is not on the PATH")
        is_categorical = [not pd.api.types.is_float_dtype(dtype) for dtype in frame.dtypes]
        columns = [
            pd.factorize(frame[name])[0] if is_factor else frame[name]
            for name, is_factor in zip(frame, is_categorical, strict=True)
        ]
        script = _SCRIPT.format(
            not_installed=_NOT_INSTALLED,
            rows=len(frame),
            columns=len(columns),
            states=", ".join(str(int(is_factor)) for is_factor in is_categorical),
            call=call,
        )
        with tempfile.TemporaryDirectory() as directory:
            np.array(columns, dtype=float).tofile(Path(directory, "values"))
            Path(directory, "run.R").write_text(script)
            completed = subprocess.run([program, "run.R"], cwd=directory, capture_output=True, text=True)
            if completed.returncode == _NOT_INSTALLED:
                raise PeerNotInstalledError("R has no bnlearn (conda-forge: r-bnlearn)")
            if completed.returncode:
                raise RuntimeError(completed.stderr[-300:])
            table = pd.read_csv(Path(directory, "result.csv"))
        names = {f"V{index}": name for index, name in enumerate(frame, 1)}
        return Result(
            table.assign(**{endpoint: table[endpoint].map(names) for endpoint in ("from", "to")}),
            float(completed.stdout),
        )

    return run_bnlearn
