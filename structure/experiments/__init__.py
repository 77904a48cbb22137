"""Benchmarking of structure-learning methods: method specifications, datasets, metrics and checkpoints."""
