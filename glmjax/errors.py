"""The exceptions and the warning that glmjax raises."""


class InputError(ValueError):
    """The input cannot be used. The message names the cause and the remedy."""


class ConvergenceError(RuntimeError):
    """The solver did not reach a maximum."""


class FitWarning(UserWarning):
    """The fit is right but unusual: aliased, on a boundary, or separated."""
