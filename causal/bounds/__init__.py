"""Partial identification: bounds on an interventional query that is not identifiable."""
