"""Bounds on a rare event are narrow on the probability scale, and are still reported as bounds."""

import pandas as pd
from pytest import approx

from defendotron import ask, decide, effect, fairness

# Z=1 is 0.05% of the rows and never has X=1, so P(Y=1 | do(X=1)) is unknown for that share.
LOG = pd.DataFrame(
    [(0, 0, 0, 999_400), (0, 0, 1, 100), (0, 1, 0, 999_200), (0, 1, 1, 300), (1, 0, 0, 1000)],
    columns=["Z", "X", "Y", "n"],
)
OPTIONS = {"count": "n", "graph": "Z -> X -> Y; Z -> Y"}
TREATED_RISK, CONTROL_RISK, UNKNOWN_SHARE = 3e-4, 1e-4, 5e-4


def test_ask_rare_event_keeps_bounds():
    assert ask(LOG, "P(Y=1 | do(X=1))", **OPTIONS).bounds == approx((TREATED_RISK, TREATED_RISK + UNKNOWN_SHARE))


def test_effect_rare_event_keeps_bounds():
    lower = TREATED_RISK - CONTROL_RISK
    assert effect(LOG, treatment="X", outcome="Y=1", **OPTIONS).bounds == approx((lower, lower + UNKNOWN_SHARE))


def test_decide_rare_event_keeps_bounds():
    result = decide(LOG, decision="X", utility="Y: 0=0, 1=10000", resamples=0, **OPTIONS)
    assert result.bounds == approx((10_000 * TREATED_RISK, 10_000 * (TREATED_RISK + UNKNOWN_SHARE)))


def test_fairness_rare_event_keeps_bounds():
    result = fairness(LOG[LOG.Z == 0], protected="X", decision="Y", count="n", graph="X -> Y")
    assert result.bounds == approx(((300 - 100) / 999_500, (300 + 100) / 999_500))
