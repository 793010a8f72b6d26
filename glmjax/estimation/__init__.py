"""A dataset as a problem, and a solution with its rows as an `Estimate`."""
