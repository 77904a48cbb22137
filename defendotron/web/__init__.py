"""The report and the explorer. Both call the public API and compute nothing."""
