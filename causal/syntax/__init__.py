"""Parsers for names, graphs and queries."""
