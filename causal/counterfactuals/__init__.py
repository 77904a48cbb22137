"""Counterfactual queries on CPTs or an observed distribution: a value if identified, and otherwise bounds.

A CPT gives a variable's distribution under each parent configuration. It does not give the joint distribution of one
unit's responses to two configurations, on which many counterfactuals depend.
"""
