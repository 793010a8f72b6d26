"""What the plots draw, read back from their axes."""

import importlib
import io
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special, stats

import glmjax as gj
from glmjax import plots
from glmjax.plots import canvas
from tests.cases import quietly, read

PIMA, QUINE = read("pima"), read("quine")
COHORT = {"smoker": [0, 0, 1, 1], "cancer": [0, 1, 0, 1], "n": [743, 7, 238, 12]}


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture
def ax3d():
    return Figure().add_subplot(projection="3d")


@pytest.fixture(scope="module")
def logistic():
    return gj.glm("type ~ glu + bmi + age", PIMA, "binomial")


@pytest.fixture(scope="module")
def absences():
    return gj.glm("Days ~ Age + Eth + Sex", QUINE, "negative_binomial")


def line(ax, label):
    """The points of the line whose label starts with `label`."""
    return next(drawn for drawn in ax.lines if drawn.get_label().startswith(label)).get_xydata()


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_curve_holds_other_predictors_at_their_median_or_as_told(logistic, ax):
    assert plots.curve(logistic, "glu", at={"age": 60}, level=0.8, ax=ax) is ax
    glu, risk = line(ax, "Fit, 80%").T
    bmi = np.quantile(PIMA["bmi"], 0.5, method="inverted_cdf")
    want = logistic.predict_interval({"glu": glu, "bmi": bmi, "age": 60}, level=0.8)
    assert_allclose(risk, want["estimate"])
    assert (glu[0], glu[-1]) == (PIMA["glu"].min(), PIMA["glu"].max())
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [want["lower"].min(), want["upper"].max()])
    assert ax.get_ylabel() == "Probability of type = Yes"


@pytest.mark.parametrize("weighted", [True, False])
def test_ties_become_bubbles(weighted, ax):
    rows = pd.DataFrame(COHORT)
    rows = rows if weighted else rows.loc[rows.index.repeat(rows["n"])].assign(n=1)
    plots.curve(gj.glm("cancer ~ smoker", rows, "binomial", freq_weights="n"), "smoker", ax=ax)
    bubbles = ax.collections[1]
    assert bubbles.get_offsets().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert_allclose(bubbles.get_sizes()[0] / bubbles.get_sizes()[2], 743 / 238)
    assert texts(ax) == ["n = 743", "n = 7", "n = 238", "n = 12"]


def test_curve_of_a_factor_by_a_factor(absences, ax):
    plots.curve(absences, "Age", by="Eth", ax=ax)
    ages = [label.get_text() for label in ax.get_xticklabels()]
    assert ages == ["F0", "F1", "F2", "F3"]
    for group in "AN":
        want = absences.predict({"Age": ages, "Eth": group, "Sex": "F"})
        assert_allclose(line(ax, f"Eth = {group}")[:, 1], want)


def test_a_number_coded_as_a_factor_stays_on_its_levels(ax):
    cars = read("mtcars")
    plots.curve(gj.glm("mpg ~ C(cyl)", cars), "cyl", ax=ax)
    assert_allclose(line(ax, "Fit")[:, 1], cars.groupby("cyl")["mpg"].mean())


@pytest.mark.parametrize(
    ("formula", "options", "scale"),
    [("y ~ x", {"exposure": "t"}, 1), ("y ~ x + offset(log(t))", {}, 4)],
)
def test_data_and_curve_share_one_exposure(formula, options, scale, ax):
    rows = {"x": [0, 1, 2], "t": [2, 4, 8], "y": [2, 12, 72]}
    plots.curve(gj.glm(formula, rows, "poisson", **options), "x", ax=ax)
    assert_allclose(ax.collections[1].get_offsets()[:, 1], scale * np.array([1, 3, 9]))
    assert_allclose(line(ax, "Fit")[[0, -1], 1], [scale, 9 * scale], rtol=1e-6)


def test_curve_of_a_matrix_fit_with_trials(ax):
    X = np.column_stack([np.ones(3), [0.0, 1, 2]])
    plots.curve(gj.glm(X, [1, 5, 18], "binomial", trials=[10, 10, 20]), "x1", ax=ax)
    assert_allclose(ax.collections[1].get_offsets()[:, 1], [0.1, 0.5, 0.9])
    assert_allclose(line(ax, "Fit")[[0, -1], 1], [0.1, 0.9], rtol=1e-6)


def test_forest_shows_ratios_on_a_log_axis(logistic, ax):
    plots.forest(logistic, {"bmi": "Body mass", "glu": "Glucose"}, ax=ax)
    want = logistic.tidy(exponentiate=True).loc[["bmi", "glu"]]
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 0], want[["lower", "upper"]])
    assert_allclose(ax.lines[1].get_xdata(), want["estimate"])
    assert [label.get_text() for label in ax.get_yticklabels()] == ["Body mass", "Glucose"]
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Odds ratio (95% interval)")


def ticks(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_forest_shows_no_ratio_for_a_splines_column(ax):
    fit = gj.glm("type ~ glu * bmi + ns(age, 2)", PIMA, "binomial")
    assert ticks(plots.forest(fit, ax=ax)) == ["glu", "bmi", "glu:bmi"]
    names = [text.split(", ")[-1] for text in texts(ax)]
    assert names == ["odds ratio at bmi = 0", "odds ratio at glu = 0", "ratio of odds ratios"]
    asked = plots.forest(fit, ["glu", "ns(age, 2)[1]"], ax=Figure().add_subplot())
    assert (asked.get_xscale(), asked.get_xlabel()) == ("linear", "Coefficient (95% interval)")


def test_forest_leaves_out_thresholds(ax):
    plots.forest(gj.glm("Age ~ Days", QUINE, "ordinal", levels=["F0", "F1", "F2", "F3"]), ax=ax)
    assert (ticks(ax), ax.get_xlabel()) == (["Days"], "Odds ratio (95% interval)")


def test_a_curve_holds_the_others_at_their_weighted_middle_and_says_so(ax):
    table = PIMA.assign(w=1 + 9 * (PIMA["age"] > 40), old=np.where(PIMA["age"] > 40, "$y", "n"))
    weighted = gj.glm("type ~ glu + age + old", table, "binomial", weights="w")
    repeated = table.loc[table.index.repeat(table["w"])]
    age = np.quantile(repeated["age"], 0.5, method="inverted_cdf")
    x, y = line(plots.curve(weighted, "glu", ax=ax), "Fit").T
    assert_allclose(y, weighted.predict(pd.DataFrame({"glu": x, "age": age, "old": "$y"})))
    assert texts(ax) == [rf"At age = {age}, old = \$y"]


def test_a_family_with_no_quantiles_has_a_quantile_plot(ax):
    plots.qq(gj.glm("Days ~ Age", QUINE, "quasipoisson"), ax=ax)
    assert ax.get_ylabel() == "Standardized residual"


def test_a_boundary_says_what_it_holds(logistic, ax, ax3d):
    assert texts(plots.boundary(logistic, "glu", "bmi", at={"age": 151 / 3}, ax=ax)) == [
        "At age = 50.3333"
    ]
    other = plots.boundary(logistic, "glu", "age", ax=Figure().add_subplot())
    assert texts(other) == [f"At bmi = {PIMA['bmi'].quantile(0.5, 'lower')}"]
    wider = gj.glm("type ~ glu + bmi + age + npreg", PIMA, "binomial")
    plots.boundary_3d(wider, "glu", "bmi", "age", ax=ax3d).figure.draw_without_rendering()
    assert texts(ax3d) == ["At npreg = 2"]


def test_a_prediction_band_is_for_a_row_of_the_median_size(ax):
    table = {"x": [0, 1, 2], "k": [2, 9, 30], "n": [10, 20, 40]}
    plots.curve(gj.glm("k ~ x", table, "binomial", trials="n"), "x", kind="prediction", ax=ax)
    assert texts(ax)[-1] == "At trials = 40"


@pytest.mark.parametrize(
    ("draw", "label"),
    [
        (lambda fit, ax: plots.residuals(fit, "response", ax=ax), "Group"),
        (lambda fit, ax: plots.mean_variance(fit, ax=ax), "Observed"),
    ],
)
def test_binned_averages_count_a_weight_as_repeated_rows(draw, label):
    table = PIMA.assign(w=1 + 3 * (PIMA["type"] == "No"))
    weighted = gj.glm("type ~ glu", table, "binomial", weights="w")
    repeated = gj.glm("type ~ glu", table, "binomial", freq_weights="w")
    got, want = (line(draw(fit, Figure().add_subplot()), label) for fit in (weighted, repeated))
    assert_allclose(got, want, rtol=0.005)  # the variances' degrees of freedom differ


def test_forest_shows_differences_on_a_plain_axis(ax):
    fit = gj.glm("cancer ~ smoker", COHORT, "binomial", "identity", freq_weights="n")
    plots.forest(fit, ax=ax)
    assert (ax.get_xscale(), texts(ax)) == ("linear", ["0.0387 (0.0113 to 0.0660)"])


def test_forest_gives_an_endless_interval_an_arrow(ax):
    plots.forest(quietly(gj.glm, "HG ~ NV + PI + EH", read("endometrial"), "binomial"), ax=ax)
    arrows = next(drawn for drawn in ax.lines if drawn.get_marker() == ">")
    assert_allclose(arrows.get_xydata(), [[ax.get_xlim()[1], 0]])
    assert texts(ax)[0].endswith("to ∞)")


def test_residuals_and_their_average(logistic, ax):
    plots.residuals(logistic, "deviance", bins=2, ax=ax)
    rows = np.column_stack([logistic.predict(), logistic.residuals("deviance")])
    assert_allclose(ax.collections[0].get_offsets(), pd.DataFrame(rows).drop_duplicates())
    halves = rows[rows[:, 0].argsort()].reshape(2, -1, 2)
    assert_allclose(line(ax, "Group"), halves.mean(axis=1))


def test_qq(absences, ax):
    expected, seen = plots.qq(absences, ax=ax).lines[0].get_data()
    assert_allclose(seen, np.sort(absences.residuals("quantile")))
    assert_allclose(expected, stats.norm.ppf((np.arange(146) + 0.5) / 146))


def test_influence_names_the_largest_distances(logistic, ax):
    worst = logistic.influence().nlargest(2, "cooks_distance")
    plots.influence(logistic, names=2, ax=ax)
    assert_allclose(line(ax, "Largest"), worst[["leverage", "standardized_pearson"]])
    assert texts(ax)[0] == str(worst.index[0])


def test_mean_variance(ax):
    families = ("negative_binomial", "poisson", "quasipoisson", "gaussian")
    fits = {family: gj.glm("Days ~ Age", QUINE, family) for family in families}
    plots.mean_variance(fits, bins=20, ax=ax)
    groups = QUINE.groupby("Age")["Days"]
    seen = pd.DataFrame({"mean": groups.mean(), "variance": groups.var(ddof=0) * 146 / 142})
    assert_allclose(line(ax, "Observed"), seen.sort_values("mean"), rtol=1e-6)
    mu, variance = line(ax, "negative_binomial").T
    assert_allclose(variance, mu + mu**2 / fits["negative_binomial"].theta)
    assert_allclose(line(ax, "poisson")[:, 1], mu)
    assert_allclose(line(ax, "quasipoisson")[:, 1], fits["quasipoisson"].dispersion * mu)
    assert_allclose(line(ax, "gaussian")[:, 1], fits["gaussian"].dispersion)


def test_roc_marks_the_threshold(ax):
    roc, calls = gj.roc(PIMA["type"], PIMA["glu"]), gj.confusion(PIMA["type"], PIMA["glu"], 128)
    plots.roc({"Glucose": roc}, threshold=128, ax=ax)
    assert_allclose(line(ax, "Glucose 0.797 (0.745 to 0.849)"), roc.curve[["fpr", "tpr"]])
    assert_allclose(ax.lines[2].get_xydata(), [[1 - calls.specificity, calls.sensitivity]])


def test_calibration(logistic, ax):
    result = gj.calibration(PIMA["type"], logistic.predict(), 5)
    plots.calibration({"Model": result}, level=0.5, ax=ax)
    table = result.tidy(0.5)
    assert_allclose(line(ax, "Model"), table[["predicted", "observed"]])
    assert_allclose(np.array(ax.collections[0].get_segments())[:, :, 1], table[["lower", "upper"]])


def test_confusion_has_observed_classes_in_rows(ax):
    plots.confusion(gj.confusion([1, 1, 0, 0], [1, 0, 1, 0], freq_weights=[6, 2, 1, 9]), ax=ax)
    cells = {text.get_position(): text.get_text().split()[0] for text in ax.texts}
    assert cells == {(0, 0): "6", (1, 0): "2", (0, 1): "1", (1, 1): "9"}
    assert_allclose(ax.images[0].get_array(), [[0.75, 0.25], [0.1, 0.9]])


@pytest.mark.parametrize("link", ["logit", gj.Link(inverse=lambda eta: 1 / (1 + 2.0**eta))])
def test_boundary_lies_at_the_threshold_and_tints_the_positive_side(link, ax):
    fit = gj.glm("type ~ glu + log(bmi) + age", PIMA, "binomial", link)
    plots.boundary(fit, "glu", "bmi", threshold=0.3, at={"age": 40}, ax=ax)
    tints, negatives, positives, contour = ax.collections
    glu, bmi = contour.get_paths()[0].vertices.T
    assert_allclose(fit.predict({"glu": glu, "bmi": bmi, "age": 40}), 0.3, atol=1e-5)
    assert [side.contains_point((190, 60)) for side in tints.get_paths()] == [False, True]
    assert positives.get_offsets()[:, 0].mean() > negatives.get_offsets()[:, 0].mean() + 20


def test_boundary_in_three_dimensions_is_the_plane(logistic, ax3d, monkeypatch):
    drawn, collection = [], plots.boundaries.Poly3DCollection

    def record(facets, **look):
        drawn.extend(facets)
        return collection(facets, **look)

    monkeypatch.setattr(plots.boundaries, "Poly3DCollection", record)
    assert plots.boundary_3d(logistic, "age", "glu", "bmi", threshold=0.7, ax=ax3d) is ax3d
    corners = pd.DataFrame(np.vstack(drawn), columns=["age", "glu", "bmi"])
    assert_allclose(logistic.predict(corners), 0.7)
    assert_allclose(corners["age"].agg(["min", "max"]), PIMA["age"].agg(["min", "max"]))
    ax3d.figure.savefig(io.BytesIO(), format="pdf")


def test_bootstrap(logistic, ax):
    resamples = logistic.bootstrap(100, seed=0)
    plots.bootstrap(resamples, "bmi", level=0.8, method="basic", ax=ax)
    heights = [bar.get_height() for bar in ax.patches]
    assert heights == np.histogram(resamples.replicates["bmi"], 10)[0].tolist()
    want = [logistic.coef["bmi"], *resamples.conf_int(0.8, "basic").loc["bmi"]]
    assert_allclose([drawn.get_xdata()[0] for drawn in ax.lines], want)


def test_volcano_keeps_what_is_off_the_scale(ax):
    tests = pd.DataFrame(
        [[-2, 1e-4, 0.01], [1, 1e-3, 0.02], [0.5, 0.1, 0.3], [np.inf, 0, 0], [np.nan] * 3],
        ["down", "up", "flat", "absent", "failed"],
        ["estimate", "p_value", "fdr"],
    )
    plots.volcano(tests, names=2, ax=ax)
    assert_allclose(line(ax, "Lower (1)"), [[-2, 4]])
    assert_allclose(line(ax, "Higher (2)"), [[1, 3]])
    assert_allclose(line(ax, "FDR > 0.05 (1)"), [[0.5, 1]])
    assert_allclose(ax.lines[3].get_xydata(), [[2.16, 4.32]])
    assert texts(ax) == ["absent", "down"]


def test_names_are_never_read_as_mathematics():
    name, level = r"$\oops$", r"_$\no$"  # either would fail to parse
    rows = pd.DataFrame(
        {name: [1.0, 2, 4, 3, 6, 9], "g": ["a", level] * 3, "y": [0, 1, 1, 0, 0, 1]}
    )
    fit = gj.glm(f"y ~ `{name}` + g", rows.set_axis([f"{name}{i}" for i in range(6)]), "binomial")
    roc = gj.roc(rows["y"], rows[name])
    for draw in (
        lambda ax: plots.curve(fit, name, "g", ax=ax),
        lambda ax: plots.curve(fit, "g", ax=ax),
        lambda ax: plots.forest(fit, ax=ax),
        lambda ax: plots.influence(fit, ax=ax),
        lambda ax: plots.roc({level: roc}, ax=ax),
    ):
        ax = draw(Figure().add_subplot())
        ax.figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == 1


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 20_000), st.integers(1, 3), st.integers(0, 6))
def test_merging_keeps_the_count_the_centre_and_an_outlier(n, dimensions, digits):
    rng = np.random.default_rng(n)
    points, counts = rng.normal(size=(n, dimensions)).round(digits), rng.integers(1, 4, n)
    points[0] = 20
    merged, totals = canvas.merge(points, counts)
    assert len(merged) <= 3000
    assert_allclose(totals @ merged, counts @ points, atol=1e-8)
    assert totals.sum() == counts.sum()
    assert_allclose(merged[0], 20)


def test_long_paths_are_thinned_without_moving(ax):
    rng = np.random.default_rng(0)
    score = rng.normal(size=50_000)
    roc = gj.roc(rng.binomial(1, special.expit(score)), score)
    fpr, tpr = line(plots.roc(roc, ax=ax), "0.7").T
    assert len(fpr) < 4100
    assert np.trapezoid(tpr, fpr) == pytest.approx(roc.auc, abs=1e-4)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda fit, counts: plots.curve(fit, "gluc"), "Did you mean 'glu'"),
        (lambda fit, counts: plots.curve(fit, "glu", at={"agee": 3}), "Did you mean 'age'"),
        (lambda fit, counts: plots.curve(fit, "glu", by="bmi"), "at most 6 values"),
        (lambda fit, counts: plots.forest(fit, ["BMI"]), "Did you mean 'bmi'"),
        (lambda fit, counts: plots.boundary(counts, "Age", "Eth"), "needs a binomial model"),
        (lambda fit, counts: plots.boundary(fit, "glu", "glu"), "different numeric"),
        (lambda fit, counts: plots.boundary(fit, "glu", "bmi", threshold=50), "threshold is 50"),
        (
            lambda fit, counts: plots.boundary_3d(fit, "glu", "bmi", "age", ax=Figure().gca()),
            "three-dimensional",
        ),
        (lambda fit, counts: plots.residuals(fit, bins=0), "bins is 0"),
        (lambda fit, counts: plots.forest(fit.tidy()), "that has intervals"),
        (lambda fit, counts: plots.roc(fit), "result of `gj.roc`"),
        (lambda fit, counts: plots.confusion(fit), "result of `gj.confusion`"),
        (lambda fit, counts: plots.volcano(fit.tidy()), "`fdr`"),
    ],
)
def test_bad_requests(draw, message, logistic, absences):
    with pytest.raises(gj.InputError, match=message):
        draw(logistic, absences)


def test_a_title_clears_the_legend_and_a_forest_shares_its_figure(logistic):
    left, right = Figure((10, 3), layout="constrained").subplots(1, 2)
    title = plots.curve(logistic, "glu", ax=left).set_title("A title")
    plots.forest(logistic, ax=right).figure.draw_without_rendering()
    assert not title.get_window_extent().overlaps(left.get_legend().get_window_extent())
    assert left.get_position().width > 0.3


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        importlib.reload(plots)
