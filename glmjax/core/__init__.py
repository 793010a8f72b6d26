"""The protocols, the sweep and the solver: no labels, warnings or exceptions."""
