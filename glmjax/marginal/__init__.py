"""The marginal likelihood of random effects and smooths, and its maximum.

It is written once, and runs in NumPy or under a trace. Read `hierarchy`, `modes`, `likelihood` and
`maximum`, in that order.
"""
