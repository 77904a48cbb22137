"""Identification of interventional queries: an estimand over the observed distribution, or a hedge."""
