"""What a family calls its parameters, for summaries and warnings."""

from collections.abc import Mapping
from typing import NamedTuple


class Words(NamedTuple):
    """Mappings are by part, and `""` is the main one. `{part}`, `{baseline}` and `{link}` in a
    phrase stand for a run of coefficients, the first class and the link."""

    mean: str = "mean"
    events: Mapping[str, str] = {}  # under a logit link, what the odds are of
    scales: Mapping[str, str] = {}  # what terms act on, if not `link(part)`
    # What infinite coefficients mean, by part and by the sign of a lone one, or else 0.
    limits: Mapping[tuple[str, int], str] = {}
    explanation: str = ""  # of the coefficients, in place of one made from the above
    offset: str = ""  # what to add to that when there is an offset
