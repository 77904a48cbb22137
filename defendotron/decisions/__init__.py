"""Decision analysis on a causal model: expected utility, the value of information, policies and their evaluation."""
