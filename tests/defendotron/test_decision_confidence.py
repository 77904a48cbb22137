import numpy as np
import pandas as pd
from pytest import approx
from scipy.stats import beta

from defendotron import decide
from defendotron.decisions import bootstrap


def decide_on_trial(clicks, impressions):
    rows = [
        (ad, y, n)
        for ad, (click_count, impression_count) in enumerate(zip(clicks, impressions, strict=True))
        for y, n in ((1, click_count), (0, impression_count - click_count))
    ]
    return decide(pd.DataFrame(rows, columns=["Ad", "Y", "n"]), count="n", graph="Ad -> Y", decision="Ad", utility="Y")


def test_decide_interval_matches_binomial_interval():
    result = decide_on_trial([2000, 3000], [10_000, 10_000])
    margin = 1.96 * (0.3 * 0.7 / 10_000) ** 0.5
    assert result.interval == approx((0.3 - margin, 0.3 + margin), abs=margin / 6)
    assert (result.stability, result.indistinguishable) == (1, ())


def test_decide_close_actions_are_indistinguishable():
    result = decide_on_trial([3000, 3032], [10_000, 10_000])
    assert result.stability == approx(0.69, abs=0.05)
    assert result.indistinguishable == ({"Ad": "0"},)
    assert "not significantly better than Ad=0" in str(result)


def test_decide_warns_of_rare_action():
    assert "Ad=1 (3 rows)" in " ".join(decide_on_trial([500, 3], [1000, 3]).notes)


def test_decide_warns_of_small_effective_sample_size():
    rows = [(0, 0, 0, 500), (0, 0, 1, 500), (0, 1, 0, 2), (0, 1, 1, 2), (1, 0, 0, 250), (1, 0, 1, 250)]
    frame = pd.DataFrame([*rows, (1, 1, 0, 252), (1, 1, 1, 252)], columns=[*"ZDYn"])
    result = decide(frame, count="n", graph="Z -> D -> Y <- Z", decision="D", utility="Y")
    assert f"D=1 (effective sample size of {round(1 / (0.25 / 4 + 0.25 / 504))} rows)" in " ".join(result.notes)


def test_decide_constant_outcome_gets_clopper_pearson_interval():
    result = decide_on_trial([100, 0], [10_000, 40])
    assert result.options[1].interval == approx((0, beta.ppf(0.975, 1, 40)))
    assert result.indistinguishable == ({"Ad": "1"},)


def test_decide_intervals_cover_meu_and_vpi_under_ties():
    """The percentile interval covers this MEU about one time in six, and this VPI almost never."""
    rng, cells = np.random.default_rng(0), [(z, ad) for z in range(4) for ad in range(6)]
    is_covered = []
    for seed in range(40):
        clicks = rng.binomial(300, 0.3, len(cells))
        rows = [
            (*cell, y, n)
            for cell, click_count in zip(cells, clicks, strict=True)
            for y, n in ((1, click_count), (0, 300 - click_count))
        ]
        frame = pd.DataFrame(rows, columns=[*"ZDYn"])
        result = decide(frame, count="n", graph="Z -> Y <- D", decision="D", utility="Y", resamples=300, seed=seed)
        lower, upper = result.interval
        is_covered.append((lower <= 0.3 <= upper < lower + 0.08, result.vpi_intervals["Z"][0] == 0))
    assert min(np.mean(is_covered, axis=0)) >= 0.85


def test_decide_oversized_bootstrap_omits_intervals(monkeypatch):
    monkeypatch.setattr(bootstrap, "MAX_RESAMPLED_UTILITIES", 1999)
    result = decide_on_trial([20, 30], [100, 100])
    assert (result.meu, result.interval) == (approx(0.3), None)
    assert "Reduce resamples=" in result.notes[-1]


def simulate_log(seed, lift):
    rng = np.random.default_rng(seed)
    covariate, ad = rng.integers(6, size=3000), rng.integers(2, size=3000)
    return pd.DataFrame(
        {"Z": covariate, "Ad": ad, "Y": (rng.random(3000) < 0.3 + lift * (covariate % 2 == ad)).astype(int)}
    )


def test_decide_vpi_within_noise_separates_null_from_signal():
    keywords = {"graph": "Z -> Y <- Ad", "decision": "Ad", "utility": "Y", "resamples": 200}
    null_results = [decide(simulate_log(seed, 0), **keywords) for seed in range(30)]
    assert sum(result.vpi["Z"] > 0 for result in null_results) > 25
    assert sum(result.vpi["Z"] > 0 and not result.vpi_within_noise for result in null_results) <= 4
    informative = decide(simulate_log(0, 0.2), **keywords)
    assert informative.vpi_within_noise == ()
    assert informative.vpi_intervals["Z"][0] < 0.1 < informative.vpi_intervals["Z"][1]


def test_decide_intervals_depend_on_seed_but_not_on_table_order():
    frame, keywords = simulate_log(1, 0.1), {"decision": "Ad", "utility": "Y"}
    first = decide(frame, **keywords)
    assert decide(frame.iloc[::-1, ::-1], **keywords).to_dict() == first.to_dict()
    assert decide(frame, seed=1, **keywords).interval != first.interval
    assert decide(frame, resamples=0, **keywords).interval is None
