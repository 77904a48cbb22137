"""Learning from data: tabular I/O, contingency tables, causal discovery, parameter fitting and effect estimation."""
