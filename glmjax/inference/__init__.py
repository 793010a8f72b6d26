"""Functions of a fitted model: errors, tests, intervals, predictions and diagnostics."""
