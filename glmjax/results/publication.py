"""`gj.table`: models side by side, as a paper shows them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glmjax.catalogue import choose
from glmjax.errors import InputError
from glmjax.inference.words import listing
from glmjax.results import random
from glmjax.results.comparison import by_name
from glmjax.results.diagnosis import findings
from glmjax.results.labels import Label, describe
from glmjax.results.meanings import Meaning, Role, meanings
from glmjax.results.measures import explain_parts, main_measure
from glmjax.results.pooled import Pooled
from glmjax.results.report import describe_evidence, title_of
from glmjax.results.result import Result
from glmjax.results.summary import number, probability
from glmjax.results.typesetting import Line, Table


def table(
    fits: Any,
    exponentiate: bool = False,
    *,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    level: float = 0.95,
    digits: int | None = None,
    p_values: bool = True,
    title: str | None = None,
    notes: Sequence[str] = (),
) -> Table:
    """A regression table, which shows in a notebook and saves as Word, LaTeX, Markdown or HTML.

    Args:
        fits: A result of `gj.glm` or `gj.pool`, or a list of them, or a dict by name.
        exponentiate: Whether to show ratios. Intercepts and thresholds are then left out, and a
            spline, whose columns compare nothing, is only said to be included.
        terms: The variables, terms or labels to show, in order. The default is all.
        labels: New names for variables and levels, as in `{"race": "Race", "race: 1": "White"}`.
        level: Of the intervals.
        digits: Decimals. The default is two, or as many as a narrow interval needs.
        p_values: Whether each model has a column of them.
        title: The caption.
        notes: Paragraphs to follow those that say how the errors were found.

    >>> import glmjax as gj
    >>> cohort = {"smoker": ["no", "yes"], "cases": [7, 12], "people": [750, 250]}
    >>> fit = gj.glm("cases ~ smoker", cohort, "binomial", "log", trials="people")
    >>> table(fit, exponentiate=True).to_frame().iloc[2].tolist()
    ['5.14 (2.05 to 12.92)', '<0.001']
    """
    models = by_name({"": fits} if isinstance(fits, Result | Pooled) else fits, Result | Pooled)
    if not (digits is None or (isinstance(digits, int) and 0 <= digits <= 15)):
        raise InputError(f"digits is {digits!r}. Give a whole number of decimals, from 0 to 15.")
    columns = [_Column.of(fit, exponentiate, level, digits) for fit in models.values()]
    rows = _chosen(columns, terms, exponentiate)
    groups = [name for fit in models.values() for name in random.counts(fit._estimate)]
    names = _Names.of(labels or {}, [label for own in columns for label in own.cells], groups)

    def cells(label: Label) -> list[str]:
        found = (own.cells.get(label, _EMPTY) for own in columns)
        return [text for cell in found for text in (cell.text, cell.p_value)[: 1 + p_values]]

    heads = [
        (name, head)
        for name, own in zip(models, columns, strict=True)
        for head in (own.head, "p")[: 1 + p_values]
    ]
    lines = [
        Line(text, depth, cells(label) if label else [""] * len(heads))
        for text, depth, label in _outline(rows, names)
    ]
    feet = [_foot(fit, names, digits) for fit in models.values()]
    totals = [
        Line(text, 0, [cell for own in parts for cell in (own.get(text, ""), "")[: 1 + p_values]])
        for parts in zip(*feet, strict=True)
        for text in {text: 0 for own in parts for text in own}
    ]
    remarks = defaultdict(list)
    for (name, fit), own in zip(models.items(), columns, strict=True):
        for note in filter(None, [*_remarks(fit), *own.caveats(rows, names)]):
            remarks[note].append(name)
    said = [f"{listing(who)}: " * (len(who) < len(models)) + note for note, who in remarks.items()]
    said += [notes] if isinstance(notes, str) else map(str, notes)
    return Table(heads, lines, totals, None if title is None else str(title), said)


class _Cell(NamedTuple):
    text: str
    p_value: str = ""
    measure: str = ""  # if it is not the column's
    is_effect: bool = True
    terms: tuple[str, ...] = ()  # the names that choose it


_EMPTY = _Cell("")


class _Column(NamedTuple):
    head: str
    cells: dict[Label, _Cell]

    @classmethod
    def of(cls, fit: Any, exponentiate: bool, level: float, digits: int | None) -> "_Column":
        estimate, tidy = fit._estimate, fit.tidy(exponentiate, level, reference=True)
        labels, cells = describe(estimate.encoder), {}
        senses = dict(zip(estimate.encoder.shown, meanings(estimate), strict=False))
        owners = {
            estimate.encoder.terms[j]: term
            for term, own in estimate.encoder.groups.items()
            for j in own
        }
        measure = main_measure(estimate)
        overall = measure.name(Meaning(Role.EFFECT), bool(exponentiate))
        for term, row in tidy.to_dict("index").items():
            label, meaning = labels[term], senses.get(term)
            if meaning is None:
                cells[label] = _Cell("Reference", terms=(term,))
                continue
            names = term, owners.get(term, term), *meaning.variables
            if exponentiate and meaning.role == Role.PART:
                whole = owners[term].removeprefix(f"{label.part}:" * bool(label.part))
                cells[Label(label.part, (whole,))] = _Cell("Included", terms=names)
                continue
            limits = row.get("lower", np.nan), row.get("upper", np.nan)
            text = _interval(row["estimate"], *limits, exponentiate, digits)
            is_effect = meaning.role != Role.THRESHOLD and bool(meaning.variables)
            own = row.get("measure", overall) if is_effect and meaning.is_readable else overall
            p = probability(row.get("p_value", np.nan))
            cells[label] = _Cell(text, p, own * (own != overall), is_effect, names)
        cells |= _smooths(fit, labels) if estimate.encoder.smooths else {}
        interval = f" ({100 * level:g}% CI)" * ("lower" in tidy)
        return cls(overall[0].upper() + overall[1:] + interval, cells)

    def caveats(self, rows: Sequence[Label], names: "_Names") -> Iterator[str]:
        """The rows that are not what the head says."""
        by_measure: dict[str, dict[str, None]] = defaultdict(dict)
        for label in rows:
            if measure := self.cells.get(label, _EMPTY).measure:
                part = f"{names.shown(label.part)}: " * bool(label.part)
                by_measure[measure][part + names.heading(label)] = None
        return (
            f"For {listing([*own])}, the {measure} is shown." for measure, own in by_measure.items()
        )


def _smooths(fit: Any, labels: Mapping[str, Label]) -> dict[Label, _Cell]:
    encoder, table, cells = fit._estimate.encoder, fit.smooths, {}
    for own, edf, p in zip(encoder.smooths, table["edf"], table["p_value"], strict=True):
        part, names = labels[encoder.terms[own.columns[0]]].part, (own.term, *own.variables)
        label = Label(part, (own.name.removeprefix(f"{part}:"),))
        cells[label] = _Cell(f"Smooth, {edf:.1f} edf", probability(p), terms=names)
    return cells


def _interval(value: float, lower: float, upper: float, is_ratio: bool, digits: int | None) -> str:
    if np.isnan(value):
        return "Not estimable"
    if digits is None:
        sizes = [(upper - lower) / 4, *([value, lower] if is_ratio else [])]
        sizes += [abs(value) / 10] * bool(np.isnan(lower))
        digits = int(-np.floor(np.log10(min([0.01, *(own for own in sizes if own > 0)]))))
        digits = digits if digits <= 6 else None

    def show(x: float) -> str:
        plain = digits is not None and abs(x) < 1e9
        return (f"{x:z,.{digits}f}" if plain else number(x, 3)).replace("+inf", "inf")

    return show(value) + f" ({show(lower)} to {show(upper)})" * (not np.isnan([lower, upper]).any())


def _chosen(columns: list[_Column], terms: Sequence[str] | None, exponentiate: bool) -> list[Label]:
    """Every model's rows, with each variable's levels together and the main predictor first."""
    cells = [pair for own in columns for pair in own.cells.items()]
    if terms is None:
        found = [label for label, cell in cells if cell.is_effect or not exponentiate]
        found = found or [label for label, _ in cells]
    else:
        named = defaultdict(list)
        for label, cell in cells:
            for name in {*cell.terms, *label.variables, label.text, str(label)}:
                named[name].append(label)
        wanted = [terms] if isinstance(terms, str) else terms
        found = [label for name in wanted for label in named[choose("term", name, named)]]
    parts: dict[str, dict[Any, dict[Label, None]]] = {"": {}}
    for label in found:
        parts.setdefault(label.part, {}).setdefault(label.variables, {})[label] = None
    return [label for part in parts.values() for own in part.values() for label in own]


class _Names(NamedTuple):
    given: Mapping[str, str]

    @classmethod
    def of(cls, given: Mapping[str, str], labels: list[Label], groups: list[str]) -> "_Names":
        known = {name: 0 for label in labels for name in (label.part, *label.variables) if name}
        known |= {f"{v}: {level}": 0 for label in labels for v, level in label.factors}
        known |= dict.fromkeys(groups, 0)
        if not hasattr(given, "items"):
            raise InputError('Give `labels` as a dict, such as {"age": "Age, years"}.')
        return cls({choose("label", name, known): str(new) for name, new in given.items()})

    def shown(self, name: str) -> str:
        return self.given.get(name, name)

    def heading(self, label: Label) -> str:
        return " & ".join(map(self.shown, label.variables))

    def levels(self, label: Label) -> str:
        return " & ".join(self.given.get(f"{v}: {level}", level) for v, level in label.factors)


def _outline(rows: list[Label], names: _Names) -> Iterator[tuple[str, int, Label | None]]:
    """Each line's text and depth, and its coefficient unless it is a heading."""
    before = Label("", ())
    for label in rows:
        if label.part != before.part:
            yield names.shown(label.part), 0, None
        depth = int(bool(label.part))
        if label.factors and label[:2] != before[:2]:
            yield names.heading(label), depth, None
        yield (
            (names.levels(label), depth + 1, label)
            if label.factors
            else (names.heading(label), depth, label)
        )
        before = label


def _foot(fit: Any, names: _Names, digits: int | None) -> list[dict[str, str]]:
    """The lines under the coefficients, by kind. A variance component is on the link's scale."""
    spreads = random.spreads([own._estimate for own in fit._members])
    groups: dict[Any, Any] = {}
    residual: dict[Any, Any] = {}
    for (group, term), value in spreads.items():
        shown = _interval(value, np.nan, np.nan, False, digits)
        (residual if group == "Residual" else groups)[f"{names.shown(group)}: {term}"] = shown
    counts = random.counts(fit._estimate).items()
    return [
        groups,
        residual,
        {f"Levels of {names.shown(group)}": f"{count:,}" for group, count in counts},
        {"Observations": f"{round(fit.nobs):,}"},
        {"Imputations": f"{len(fit.fits)}"} if isinstance(fit, Pooled) else {},
    ]


def _remarks(fit: Any) -> list[str]:
    estimate = fit._estimate
    if estimate.penalty:
        return ["The estimates are penalised or bounded, so they have no intervals."]
    notes = [estimate.shared.title and f"{title_of(estimate.model)}, {estimate.shared.title}."]
    if smooths := [own.name for own in estimate.encoder.smooths]:
        notes.append(f"Adjusted for {listing(smooths)}.")
    notes += [explain_parts(estimate)] if estimate.family.joint else []
    notes += describe_evidence([own._covariance for own in fit._members])
    if isinstance(fit, Pooled):
        unusual = fit._findings
        notes += fit._group_notes
    else:
        unusual = findings(estimate)
        notes += estimate.shared.notes()
        notes += ["Intervals are from the profile likelihood."] * (
            fit._interval_method == "profile"
        )
    return notes + [note.split(". ")[0].rstrip(".") + "." for note in unusual]  # without the remedy
