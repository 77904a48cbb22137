"""Variables whose source declares the order of their states."""

from causal.factors.variable import Variable


class OrdinalVariable(Variable):
    """A variable whose `states` are in a declared order, such as that of an ordered pandas Categorical."""
