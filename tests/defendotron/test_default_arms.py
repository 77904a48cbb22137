"""The default treated and control states."""

import pandas as pd
import pyarrow as pa
import pytest
from pytest import approx

from causal.exceptions import InvalidParameterError
from defendotron import effect

OPTIONS = {"treatment": "Arm", "outcome": "Y=1", "count": "n", "graph": "Arm -> Y"}


def build_trial(treated, control):
    """The risk is 0.7 under `treated` and 0.4 under `control`."""
    return pd.DataFrame({"Arm": [treated, treated, control, control], "Y": [1, 0, 1, 0], "n": [70, 30, 40, 60]})


@pytest.mark.parametrize(
    ("treated", "control"),
    [("drug", "placebo"), ("Mens E-Mail", "No E-Mail"), ("coupon", "none"), ("B", "control_group"), ("Y", "N"), (1, 0)],
)
def test_effect_recognizes_control_label(treated, control):
    assert effect(build_trial(treated, control), on="treated", **OPTIONS).value == approx(0.3)


@pytest.mark.parametrize("source_format", ["pandas", "arrow", "parquet"])
def test_effect_declared_order_sets_control(source_format, tmp_path):
    frame = build_trial("new", "old").astype({"Arm": pd.CategoricalDtype(["unused", "old", "new"], ordered=True)})
    frame.to_parquet(tmp_path / "trial.parquet")
    source = {"pandas": frame, "arrow": pa.table(frame), "parquet": tmp_path / "trial.parquet"}[source_format]
    assert effect(source, on="treated", **OPTIONS).value == approx(0.3)


@pytest.mark.parametrize("labels", [("new", "old"), ("north", "nonprofit"), ("placebo", "control"), (2, 1)])
def test_effect_on_treated_without_control_raises(labels):
    frame = build_trial(*labels).astype({"Arm": "category"})
    with pytest.raises(InvalidParameterError, match="Pass treated="):
        effect(frame, on="treated", **OPTIONS)
    assert effect(frame, on="treated", control=labels[1], **OPTIONS).value == approx(0.3)
