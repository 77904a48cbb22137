"""Causal graphs: ADMGs, PDAGs, separation and identification criteria."""
