"""Treatment effect estimation from one matrix of doubly robust scores."""
