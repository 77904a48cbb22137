"""Defendotron timed beside its peers. Run `python -m benchmarks [TOPIC ...]` from the project's root."""
