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
    QUASI_EFFECTS = (
        "A random effect in a quasi family",
        "it has no likelihood to integrate",
        "Use the full family. For overdispersion, use the negative binomial, or add an effect for "
        "each row, as `(1 | row)`.",
    )
    REML = (
        "An exact restricted likelihood outside the Gaussian family with the identity link",
        "no contrast of the responses is then free of the coefficients",
        "Leave out `reml`.",
    )
    MIXED_SANDWICH = (
        "CR2 with random effects, or any sandwich if they are crossed or beside smooths or further "
        "predictors",
        "it needs independent groups, and each one's score as a linear function of its residuals",
        'Use cov="model" and no `cluster`, or for nested effects with one predictor cov="HC0".',
    )
    SMOOTH_LIKELIHOOD = (
        "A likelihood-ratio test, a score test or a profile interval beside smooths",
        "their coefficients are penalised, so the fit is no maximum of the likelihood",
        "Use Wald's, which are the default, the tests in `smooths`, or `aic`.",
    )
    SMOOTH_CR2 = (
        "A CR2 or CR3 error beside smooths",
        "it rests on residuals that are a projection of the response, and penalised ones are not",
        "Leave out `cov`, or give the clusters a random effect, as in `(1 | g)`.",
    )
    ONE_TRIAL = (
        "Overdispersion of a yes/no response, or of one class",
        "its probabilities fix its variance",
        "Group the rows into counts, and give their totals as `trials=`.",
    )
    CONDITIONAL_RISK = (
        "A risk from a conditional fit, or a residual, a draw or an average effect",
        "conditioning removes each set's baseline, and leaves only odds ratios within sets",
        "Use `tidy(exponentiate=True)` or `delta` for those. For risks, fit a random effect for "
        "the sets, as in `(1 | set)`.",
    )
    CONDITIONAL_CR2 = (
        "A leverage correction of a conditional fit's errors",
        "its likelihood is of sets, and has no residual for a row",
        'Use cov="HC0" or "HC1", or the bootstrap.',
    )
    GEE_LIKELIHOOD = (
        "A likelihood-ratio test, a score test or a profile interval of a GEE",
        "estimating equations maximise no likelihood",
        "Use Wald's, which are the default, the bootstrap, or `qic`.",
    )
    GEE_DRAWS = (
        "A simulated data set from a GEE",
        "a working correlation is no joint distribution of a cluster's rows",
        "Fit a random effect, as in `(1 | g)`, or resample clusters with the bootstrap.",
    )
    GEE_LEVERAGE = (
        "One row's leverage or standardized residual in a GEE",
        "a row bears on the fit only together with the rest of its cluster",
        'Use kind="pearson" for residuals, or see the influence in the fit without `correlation`.',
    )
    ABSORBED_INTERVAL = (
        "An interval for one row's prediction with absorbed effects",
        "it rests on the error of each effect, which a level's own few rows do not show",
        "Use `contrast`, `slope` or `means`, which average over the levels, or write the factor "
        "as C(g).",
    )
    ABSORBED_CR2 = (
        "A CR2 or CR3 error with absorbed effects",
        "it needs each cluster's leverage on effects that are never formed as columns",
        "Leave out `cov`, or write the factor as C(g).",
    )
    ABSORBED_LEVERAGE = (
        "A leverage with two large absorbed factors",
        "it is a part of the inverse of a matrix that is too large to form",
        'Use cov="HC1" or `cluster`, and kind="pearson" for residuals.',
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
