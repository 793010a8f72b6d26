"""The designs of several predictors, side by side, and their coefficients' names."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from glmjax.data.encoder import Encoded, Encoder, Smooth
from glmjax.data.split import side_by_side
from glmjax.data.tables import hold
from glmjax.errors import InputError


class Part(NamedTuple):
    """A run of coefficients."""

    name: str  # "" for the main predictor, or a class, a parameter's name or "threshold"
    encoder: Encoder | None  # None for constants
    slots: slice


@dataclass(frozen=True, eq=False)
class JointEncoder(Encoder):
    """Its `terms` are those of every predictor. `encode` gives each formula's columns once."""

    main: Encoder
    further: Mapping[str, Encoder | None]
    classes: tuple[Any, ...]  # of a categorical response, in order
    ordered: bool
    parts: tuple[Part, ...]

    @classmethod
    def of(
        cls,
        main: Encoder,
        further: Mapping[str, Encoder | None],
        classes: tuple[Any, ...] = (),
        ordered: bool = False,
    ) -> "JointEncoder":
        terms: list[str] = []
        groups: dict[str, tuple[int, ...]] = {}
        parts = []
        for name, encoder, names in _runs(main, further, classes, ordered):
            first = len(terms)
            terms += names
            parts.append(Part(name, encoder, slice(first, len(terms))))
            for term, columns in encoder.groups.items() if encoder else ():
                label = term if encoder is main else f"{name}:{term}"
                start = len(terms) - len(encoder.terms)  # type: ignore[union-attr]
                if term != "Intercept":
                    groups[label] = (*groups.get(label, ()), *(start + j for j in columns))
        for name, count in Counter(terms).most_common(1):
            if count > 1:
                raise InputError(
                    f"Two coefficients are named `{name}`. Rename a column or a class."
                )
        encoders = [main, *filter(None, further.values())]
        formulas = [f"{name} {own.formula}" for name, own in further.items() if own]
        return cls(
            main.formula and "; ".join([main.formula, *formulas]),
            tuple(terms),
            groups,
            tuple(dict.fromkeys(name for own in encoders for name in own.variables)),
            {name: levels for own in encoders for name, levels in own.levels.items()},
            main.offset_sources,
            *(main, further, classes, ordered, tuple(parts)),
        )

    @property
    def skipped(self) -> int:
        """The main design's leading columns that go unused: thresholds stand for an intercept."""
        return _skipped(self.main, self.ordered)

    @cached_property
    def columns(self) -> tuple[slice | None, ...]:
        spans, first = [], 0
        for own in (self.main, *self.further.values()):
            width = len(own.terms) - self.skipped * (own is self.main) if own else 0
            spans.append(slice(first, first := first + width) if own else None)
        return tuple(spans)

    @cached_property
    def sources(self) -> np.ndarray:
        """For each coefficient, its column of the design, or -1 if it multiplies a constant."""
        owners = (self.main, *self.further.values())
        firsts = {id(own): at.start for own, at in zip(owners, self.columns, strict=True) if at}
        return np.concatenate(
            [
                np.arange(slots.stop - slots.start) + firsts[id(own)]
                if own
                else np.full(slots.stop - slots.start, -1)
                for _, own, slots in self.parts
            ]
        )

    @cached_property
    def smooths(self) -> tuple[Smooth, ...]:
        return tuple(
            smooth._replace(
                name=f"{name}:" * bool(name) + smooth.name,
                term=f"{name}:" * (own is not self.main) + smooth.term,
                columns=smooth.columns + slots.stop - len(own.terms),
            )
            for name, own, slots in self.parts
            if own
            for smooth in own.smooths
        )

    def dropped_columns(self, dropped: np.ndarray) -> np.ndarray:
        """The design's columns that leave with these coefficients."""
        columns = np.isin(range(self.sources.max(initial=-1) + 1), self.sources[dropped])
        if not np.array_equal(np.append(columns, False)[self.sources], dropped):
            raise InputError(
                "A likelihood-ratio test drops a formula's term, for every class at once. Name "
                "such a term, or use the coefficient's Wald test."
            )
        return columns

    def encode(
        self, new: Any, *, offset: Any = None, exposure: Any = None, compact: bool = False
    ) -> Encoded:
        new = hold(new)
        X, total, index = self.main.encode(new, offset=offset, exposure=exposure, compact=compact)
        others = [own.encode(new, compact=compact).X for own in self.further.values() if own]
        missing = np.isnan(sum(own @ np.zeros(own.shape[1]) for own in (X, *others)))
        X = side_by_side([X[:, self.skipped :] if self.skipped else X, *others])
        getattr(X, "dense", X)[missing] = np.nan
        return Encoded(X, total, index)

    def with_column(self, name: str) -> "JointEncoder":
        return self.of(self.main.with_column(name), self.further, self.classes, self.ordered)

    def _encode_complete(self, *_: Any) -> Any:
        raise NotImplementedError("Each formula finds its own complete rows.")


def _skipped(main: Encoder, ordered: bool) -> int:
    return int(ordered and main.formula is not None and "Intercept" in main.groups)


def _runs(
    main: Encoder, further: Mapping[str, Encoder | None], classes: tuple[Any, ...], ordered: bool
) -> Iterator[tuple[str, Encoder | None, list[str]]]:
    if classes and not ordered:
        yield from ((str(c), main, [f"{c}:{term}" for term in main.terms]) for c in classes[1:])
        return
    yield "", main, list(main.terms[_skipped(main, ordered) :])
    if ordered:
        yield "threshold", None, [f"{a}|{b}" for a, b in pairwise(classes)]
    for name, own in further.items():
        yield name, own, [f"{name}:{term}" for term in (own.terms if own else ["Intercept"])]
