"""Structural causal models (SCMs): equations, exogenous noise, and counterfactual inference on them."""
