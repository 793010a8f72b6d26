"""The command's arguments. The work, and the heavy imports, are in `fitting` and `predicting`."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from glmjax.cli.extras import require_extra
from glmjax.cli.messages import Terse
from glmjax.cli.spelling import MISSING, Spelling
from glmjax.errors import InputError

app = typer.Typer(
    cls=Terse,
    help="Fit generalized linear models to CSV, TSV and Parquet files, and predict from them.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Data = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV or Parquet file.")]
Level = Annotated[float, Option(metavar="P", help="Of the intervals.")]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="If detection fails; \\t is a tab.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="Settles numbers such as 1,234.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="If not UTF-8: cp1252, utf-16, ...")]
Na = Annotated[
    list[str] | None,
    Option(
        metavar="TEXT", help=f"Marks a missing value, in place of {' '.join(MISSING)}. Repeats."
    ),
]


def _text(metavar: str, help: str) -> typer.models.OptionInfo:
    return Option(metavar=metavar, help=help)


@app.command()
def fit(
    data: Data,
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ x + (1 | group)".')],
    family: Annotated[
        str,
        _text(
            "NAME",
            "gaussian, binomial, poisson, gamma, inverse_gaussian, negative_binomial, tweedie, "
            "quasibinomial, quasipoisson, multinomial, ordinal or beta; or zero_inflated_ or "
            "hurdle_ before poisson or negative_binomial.",
        ),
    ] = "gaussian",
    link: Annotated[str | None, _text("NAME", "Such as log or probit, if not the default.")] = None,
    further: Annotated[
        list[str] | None, Option("--formula", metavar="TEXT", help='Such as "zero ~ age". Repeats.')
    ] = None,
    theta: Annotated[float | None, _text("X", "Fixes the negative binomial's theta.")] = None,
    power: Annotated[float | None, _text("X", "Fixes the Tweedie family's power.")] = None,
    weights: Annotated[str | None, _text("COLUMN", "Precisions.")] = None,
    freq_weights: Annotated[str | None, _text("COLUMN", "How many rows each stands for.")] = None,
    trials: Annotated[str | None, _text("COLUMN", "The successes are out of these.")] = None,
    offset: Annotated[str | None, _text("COLUMN", "Added to the linear predictor.")] = None,
    exposure: Annotated[str | None, _text("COLUMN", "Its log is added to the predictor.")] = None,
    cov: Annotated[str | None, _text("KIND", "model, HC0 to HC3, or HAC for Newey-West.")] = None,
    cluster: Annotated[list[str] | None, _text("COLUMN", "Give it twice for two ways.")] = None,
    absorb: Annotated[list[str] | None, _text("COLUMN", "Fixed effects. Repeats.")] = None,
    correlation: Annotated[
        str | None, _text("NAME", "For a GEE: independence, exchangeable, ar1 or unstructured.")
    ] = None,
    time: Annotated[str | None, _text("COLUMN", "For --correlation, or --cov HAC.")] = None,
    lags: Annotated[int | None, _text("N", "For --cov HAC.")] = None,
    strata: Annotated[list[str] | None, _text("COLUMN", "Matched sets. Repeats.")] = None,
    survey: Annotated[
        list[str] | None,
        _text(
            "PART=COLUMN",
            "A survey's weights, strata, cluster, fpc or subpopulation, or lonely=NAME. Repeats.",
        ),
    ] = None,
    method: Annotated[str, _text("NAME", "ml, firth or jeffreys.")] = "ml",
    reml: Annotated[
        bool | None, Option("--reml/--ml", help="For Gaussian random effects.  [default: reml]")
    ] = None,
    quadrature: Annotated[
        int | None, _text("N", "Points for one random effect. 1 is Laplace's approximation.")
    ] = None,
    levels: Annotated[str | None, _text("A,B", "The response's labels, in order.")] = None,
    missing: Annotated[Literal["drop", "raise"], Option(help="For incomplete rows.")] = "drop",
    level: Level = 0.95,
    exponentiate: Annotated[bool, Option("--exponentiate", help="Report ratios.")] = False,
    format: Annotated[Literal["table", "json", "csv"], Option(help="Of the output.")] = "table",
    save: Annotated[Path | None, _text("FILE", "Write the model, for `predict`.")] = None,
    plot: Annotated[Path | None, _text("FILE", "Draw the estimates: .png, .svg or .pdf.")] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    na: Na = None,
) -> None:
    """Fit a model, and print its coefficients."""
    _protect([data], save, plot)
    if plot:
        require_extra("plot", "--plot", "matplotlib")
    from glmjax.cli import fitting, output

    result = fitting.fit_file(
        data,
        Spelling(delimiter, decimal, encoding, tuple(na or MISSING)),
        formula,
        fitting.choose_family(family, {"theta": theta, "power": power}),
        columns={
            "weights": weights,
            "freq_weights": freq_weights,
            "trials": trials,
            "offset": offset,
            "exposure": exposure,
            "time": time,
        },
        groups={"cluster": cluster or None, "absorb": absorb or None, "strata": strata or None},
        survey=survey or [],
        levels=levels,
        further=further or [],
        link=link,
        cov=cov,
        correlation=correlation,
        lags=lags,
        method=method,
        reml=reml,
        quadrature=quadrature,
        missing=missing,
    )
    report = output.REPORTS[format](result, level, exponentiate)
    if save:
        result.save(save)
    if plot:
        output.draw(result, level, plot)
    typer.echo(report)


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A file from `fit --save`.")],
    data: Data,
    interval: Annotated[
        Literal["confidence", "prediction"] | None,
        Option(help="For the mean, or for a new response."),
    ] = None,
    level: Annotated[float | None, _text("P", "Of the intervals.  [default: 0.95]")] = None,
    scale: Annotated[Literal["response", "link"], Option(help="Of the prediction.")] = "response",
    random: Annotated[
        Literal["conditional", "zero", "average"],
        Option(help="Random effects: each group's own, none, or averaged over."),
    ] = "conditional",
    output: Annotated[Path | None, _text("FILE", "Write here, not to standard output.")] = None,
    delimiter: Delimiter = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    na: Na = None,
) -> None:
    """Write each row of DATA with its prediction, as CSV."""
    _protect([model, data], output)
    if level is not None and not interval:
        raise InputError("--level is that of an interval. Add --interval confidence.")
    from glmjax.cli.output import write_csv
    from glmjax.cli.predicting import predict_file

    spelling = Spelling(delimiter, decimal, encoding, tuple(na or MISSING))
    write_csv(predict_file(model, data, spelling, interval, level, scale, random), output)


def _protect(inputs: list[Path], *outputs: Path | None) -> None:
    """Refuse, before any work, an output that has no folder or would replace a file in use."""
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be overwritten. Use another name.")
        if not path.parent.is_dir():
            raise InputError(f"There is no folder {path.parent} to write {path.name} in.")
        taken.append(path.resolve())
