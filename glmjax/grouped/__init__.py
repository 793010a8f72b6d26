"""The kinds of dependence among rows, each of which fits a problem by way of `fitting`."""
