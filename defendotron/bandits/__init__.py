"""Multi-armed bandits with unobserved confounders (Bareinboim, Forney and Pearl)."""
