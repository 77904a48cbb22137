import pytest

from causal.exceptions import InvalidParameterError
from defendotron import adjust, separate
from defendotron.api.separate import MAX_PATHS


@pytest.mark.parametrize(
    ("covariates", "is_valid", "reason"),
    [
        ("Z", True, "blocks every non-causal path"),
        ("", False, "X <- Z -> Y is open"),
        ("Z, M", False, "M lies on a causal path"),
        ("Z, D", False, "D is caused by M"),
    ],
)
def test_adjust_check_names_violation(covariates, is_valid, reason):
    result = adjust("Z -> X -> M -> Y; Z -> Y; M -> D", "X", "Y", check=covariates)
    assert result.valid is is_valid
    assert reason in result.reason


def test_adjust_latent_confounder_gives_witness_and_alternatives():
    result = adjust("Z -> X -> M -> Y; X <-> Y", "X", "Y")
    assert (result.minimal_sets, result.instruments, result.frontdoor) == ((), ("Z",), (("M",),))
    assert "X <-> Y cannot be blocked" in str(result)


@pytest.mark.parametrize("path_count", [MAX_PATHS, MAX_PATHS + 1])
def test_separate_truncates_open_paths_at_limit(path_count):
    result = separate("; ".join(f"X -> M{index} -> Y" for index in range(path_count)), "X", "Y")
    assert (len(result.open_paths), result.more_paths) == (MAX_PATHS, path_count > MAX_PATHS)


def test_separate_rejects_overlapping_sets():
    with pytest.raises(InvalidParameterError, match="V is named twice"):
        separate("sevh", "V", "E", given="V")
