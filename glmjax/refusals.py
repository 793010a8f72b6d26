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
