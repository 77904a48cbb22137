"""The JSON of the manual's examples, frozen so that a renamed field or a changed number cannot pass unnoticed.

`frozen_results.json` holds, for each page, its input files and its command lines with their results. Wording is left
out. A result that is meant to change is edited there by hand, after the new value has been checked.
"""

import json
from pathlib import Path

import pytest

PAGES = json.loads(Path(__file__).with_name("frozen_results.json").read_text(encoding="utf-8"))
PROSE_FIELDS = {"notes", "explanation", "reason", "seconds", "version", "versions", "layout", "set_aside"}
# A fitted learner selects terms by thresholds, so its numbers may move a little with the platform's arithmetic.
RELATIVE_TOLERANCE, LEARNER_TOLERANCE = 1e-6, 0.02


def flatten_fields(value, path=""):
    """Yield the path and the value of each leaf. A field that holds prose contributes only its name."""
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from flatten_fields(None if key in PROSE_FIELDS else item, f"{path}.{key}".lstrip("."))
    else:
        yield path, value if value or not isinstance(value, dict | list) else None


@pytest.mark.parametrize("page", PAGES)
def test_commands_json_matches_frozen_results(page, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for step in PAGES[page]:
        if "file" in step:
            Path(step["file"]).write_text(step["text"], encoding="utf-8")
            continue
        process = command(*step["arguments"], "--json")
        assert process.status == step["status"], step["arguments"]
        actual, expected = dict(flatten_fields(json.loads(process.out or "{}"))), dict(flatten_fields(step["result"]))
        tolerance = LEARNER_TOLERANCE if expected.get("estimator") == "aipw" else RELATIVE_TOLERANCE
        for path in [path for path, value in expected.items() if isinstance(value, float)]:
            expected[path] = pytest.approx(expected[path], rel=tolerance, abs=tolerance / 10)
        assert actual == expected, step["arguments"]
