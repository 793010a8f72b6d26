"""What does not combine, and why. The errors, the tests and the page of limits all read this."""

from enum import Enum

from glmjax.errors import InputError


class Refusal(Enum):
    """What is refused, the reason in the mathematics, and what to do instead."""

    SCORE_TEST = (
        "A score test with several predictors",
        "it needs the expected information, which a log-likelihood alone does not give",
        'Use test="lr" or "wald".',
    )
    QUASI_LAW = (
        "A draw, a quantile or a prediction interval of a quasi family",
        "it gives only a mean and a variance, and no distribution",
        "Use a full family, such as the negative binomial for overdispersed counts, or resample "
        "rows with the bootstrap.",
    )
    NO_SUPPORT = (
        "The distribution of a family of your own that has no `support`",
        "a log-likelihood does not say which values the response can have",
        'Give gj.Family `support=`: "real", "positive", "unit", "counts" or "binary".',
    )
    UNORDERED_QUANTILE = (
        "A quantile of unordered classes",
        "no class is below another",
        'Use kind="response" for residuals, and `predict` for the probabilities.',
    )
    INFINITE_VARIANCE = (
        "A Pearson residual of a distribution with such heavy tails",
        "its variance is infinite",
        'Use kind="quantile".',
    )
    PENALIZED_ERRORS = (
        "A standard error, test or Wald interval of a penalised or bounded fit",
        "shrinkage and bounds bias the estimates, so these would be invalid",
        "Fit without them, or see how the estimates vary with `bootstrap`.",
    )
    NO_INFORMATION = (
        "A standard error of a fit that is too wide for its optimiser to form the information",
        "it is a part of that matrix's inverse",
        'Use solver="newton".',
    )
    FREE_DISPERSION = (
        "A test of overdispersion for a family with no fixed dispersion to exceed",
        "its fit takes the variance from the data, or its response is not a count",
        "Test a binomial or Poisson fit, or counts with a given theta.",
    )
    ONE_TRIAL = (
        "Overdispersion of a yes/no response, or of one class",
        "its probabilities fix its variance",
        "Group the rows into counts, and give their totals as `trials=`.",
    )

    def __init__(self, subject: str, reason: str, remedy: str) -> None:
        self.subject, self.reason, self.remedy = subject, reason, remedy

    def error(self) -> "Refused":
        return Refused(self)


class Refused(InputError):
    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal

    def __str__(self) -> str:
        subject, reason, remedy = self.refusal.value
        return f"{subject} does not exist: {reason}. {remedy}"
