"""The members of a result that describe what the rows of a group share."""

from glmjax.results.base import Base


class Grouped(Base):
    """Each is absent from a fit that has no such groups."""
