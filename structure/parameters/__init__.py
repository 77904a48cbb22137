"""Parameter estimation."""
