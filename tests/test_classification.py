"""ROC curves, confusion matrices, scoring rules and calibration."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import glmjax as gj
from tests.cases import assert_close, assert_p_values, fit_case, read, reference

MEASURES = [gj.roc, gj.confusion, gj.brier_score, gj.log_loss, gj.calibration]
Y, SCORE = [0, 0, 1, 0, 1, 1], [0.1, 0.3, 0.3, 0.6, 0.7, 0.9]

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
grades = st.lists(st.integers(0, 6), min_size=2, max_size=12)


def stack(negatives, positives):
    return np.repeat([0, 1], [len(negatives), len(positives)]), np.r_[negatives, positives]


@pytest.mark.parametrize("case", reference("classification"))
def test_reference(case):
    data, want = read(case["data"]), case["expected"]
    if "formula" in case:
        y, score = data[case["formula"].split()[0]], fit_case(case).predict()
        got = [gj.brier_score(y, score), gj.log_loss(y, score)]
        assert_close(got, [want["brier"], want["log_loss"]], 1e-9)
    else:
        y, score = data[case["label"]], data[case["score"]]
    roc = gj.roc(y, score)
    area = [want[key] for key in ("auc", "auc_se", "auc_lower", "auc_upper")]
    assert_close([roc.auc, roc.auc_se, *roc.conf_int()], area, 1e-9)
    for rate, values in want.get("roc", {}).items():
        assert_close(roc.curve[rate], values, 1e-9)
    for cells in want["confusion"]:
        calls = gj.confusion(y, score, cells["threshold"])
        assert {name: getattr(calls, name) for name in cells} == cells
        assert (calls.tp + calls.fn, calls.table.sum().sum()) == (
            want["n_positive"],
            want["n_used"],
        )
    if paired := want.get("paired"):
        test = roc.compare(gj.roc(y, data[case["other_score"]]))
        assert_close(test["estimate"], want["auc"] - paired["other_auc"], 1e-9)
        assert_close(test["statistic"], paired["statistic"], 1e-9)
        assert_p_values([test["p_value"]], [paired["p"]])


@quick
@given(grades, grades)
def test_area_and_error_match_a_count_of_all_pairs(negatives, positives):
    roc = gj.roc(*stack(negatives, positives))
    wins = (np.sign(np.subtract.outer(positives, negatives)) + 1) / 2
    variance = sum(stats.sem(wins.mean(axis)) ** 2 for axis in (0, 1))
    assert_allclose([roc.auc, roc.auc_se**2], [wins.mean(), variance], atol=1e-14)
    assert_allclose(np.trapezoid(roc.curve["tpr"], roc.curve["fpr"]), roc.auc, atol=1e-14)


@quick
@given(grades, grades, st.integers(0, 5), st.integers(1, 5))
def test_best_threshold_is_the_highest_of_the_cheapest(negatives, positives, cost_fp, cost_fn):
    y, score = stack(negatives, positives)

    def cost(threshold):
        calls = gj.confusion(y, score, threshold)
        return cost_fp * calls.fp + cost_fn * calls.fn

    candidates = [np.inf, *sorted(set(score), reverse=True)]
    assert gj.roc(y, score).best_threshold(cost_fp, cost_fn) == min(candidates, key=cost)


def test_prevalence_moves_the_best_threshold():
    roc = gj.roc(Y, SCORE)
    assert [roc.best_threshold(prevalence=share) for share in (0.1, 0.9)] == [0.7, 0.3]


def test_rates():
    calls = gj.confusion([1, 1, 0, 0], [1, 0, 1, 0], freq_weights=[6, 2, 3, 9])
    rates = calls.accuracy, calls.sensitivity, calls.specificity, calls.precision
    assert_allclose(rates, [15 / 20, 6 / 8, 9 / 12, 6 / 9])
    assert calls.table.loc["positive", "negative"] == calls.fn == 2


def test_a_rate_of_nothing_is_undefined():
    calls = gj.confusion(Y, SCORE, np.inf)
    assert np.isnan(calls.precision)
    assert "precision undefined" in repr(calls)


def test_log_loss_is_not_clipped():
    assert gj.log_loss([0, 1], [0, 1]) == 0
    assert gj.log_loss([0, 1], [0, 0]) == np.inf
    assert_allclose(gj.log_loss([0], [1e-30]), 1e-30)


def test_frequency_weights_repeat_rows():
    counts, other = [3, 1, 0, 2, 5, 2], [5, 1, 2, 4, 3, 6]
    y, score, rival = (np.repeat(values, counts) for values in (Y, SCORE, other))
    for measure in (gj.roc, gj.confusion, gj.calibration):
        tables = [measure(Y, SCORE, freq_weights=counts).summary(), measure(y, score).summary()]
        assert tables[0].columns == tables[1].columns
        assert tables[0].notes == tables[1].notes
    for rule in (gj.brier_score, gj.log_loss):
        assert_allclose(rule(Y, SCORE, freq_weights=counts), rule(y, score))
    first, second = (gj.roc(Y, values, freq_weights=counts) for values in (SCORE, other))
    assert_allclose(first.compare(second), gj.roc(y, score).compare(gj.roc(y, rival)))


@pytest.mark.parametrize(
    ("y", "levels"),
    [
        (np.array(Y, bool), None),
        (np.array(["no", "yes"])[Y], None),
        (np.array(["well", "ill"])[Y], ["well", "ill"]),
        (pd.Categorical.from_codes(Y, ["well", "ill"]), None),
        (pl.Series(["no", "yes"])[Y], None),
        (np.add(Y, 1), [1, 2]),
    ],
)
def test_labels_are_read_as_glm_reads_them(y, levels):
    assert gj.roc(y, SCORE, levels=levels).auc == pytest.approx(7.5 / 9)


def test_missing_rows_can_be_dropped_and_are_counted():
    roc = gj.roc([*Y, None, 1], [*SCORE, 0.5, np.nan], missing="drop")
    assert roc.auc == gj.roc(Y, SCORE).auc
    assert "3 positive (y = 1), 3 negative; 2 dropped" in repr(roc)


def test_the_result_does_not_follow_later_changes_to_the_input():
    score = np.array(SCORE)
    roc = gj.roc(Y, score)
    score[:] = 0
    assert roc.auc == pytest.approx(7.5 / 9)


def test_calibration_finds_a_known_distortion():
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=4000)
    y = rng.binomial(1, special.expit(log_odds))
    assert gj.calibration(y, special.expit(2 * log_odds)).slope == pytest.approx(0.5, abs=0.05)
    assert gj.calibration(y, special.expit(log_odds - 1)).intercept == pytest.approx(1, abs=0.1)


def test_calibration_groups_have_wilson_intervals():
    y, score = np.tile([0, 1, 0, 0, 1], 8), np.linspace(0.1, 0.9, 40)
    table = gj.calibration(y, score, bins=4).tidy(0.9)
    assert_allclose(table["count"], 10)
    assert_allclose(table["predicted"], score.reshape(4, 10).mean(axis=1))
    wilson = stats.binomtest(4, 10).proportion_ci(0.9, "wilson")
    assert_allclose(table[["observed", "lower", "upper"]], [[0.4, *wilson]] * 4)


def test_calibration_of_certain_predictions_has_no_slope():
    assert "slope undefined" in repr(gj.calibration(Y, [0, *SCORE[1:]]))


def test_degenerate_curves_say_so():
    assert "at least two rows" in repr(gj.roc([0, 0, 1], [1, 3, 2]))
    assert "understates" in repr(gj.roc([0, 0, 1, 1], [1, 2, 3, 4]))
    assert "lower scores" in repr(gj.roc(Y, SCORE[::-1]))
    assert gj.roc(Y, SCORE).compare(gj.roc(Y, np.exp(SCORE)))["p_value"] == 1


@pytest.mark.parametrize("measure", [gj.roc, gj.confusion, gj.calibration])
def test_html_escapes_names(measure):
    assert "&lt;b&gt; = 1" in measure(pd.Series(Y, name="<b>"), SCORE)._repr_html_()


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("y", "score", "message"),
    [
        (Y, SCORE[1:], "`score` has length 5"),
        (Y, [np.nan, *SCORE[1:]], "`score` is missing in row 0"),
        ([*Y[1:], None], SCORE, "`y` is missing in row 5"),
        (Y, [np.inf, *SCORE[1:]], "`score` is inf in row 0"),
        (pd.Series(Y), pd.Series(SCORE)[::-1], "index of `score` differs"),
        (SCORE, Y, "`y` is 0.1 in row 0"),
        (list("abcabc"), SCORE, "3 labels"),
        (Y, list("abcabc"), "must hold numbers"),
        (Y, np.ones((6, 2)), r"shape \(6, 2\)"),
        (Y, 0.5, "a value for each row"),
        ([], [], "no rows"),
    ],
)
def test_bad_input(measure, y, score, message):
    with pytest.raises(gj.InputError, match=message):
        measure(y, score)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gj.roc([1, 1], [1, 2]), "only one class: every row is 1"),
        (lambda: gj.calibration([0, 0], [0.1, 0.2]), "only one class: no row is 1"),
        (lambda: gj.roc(Y, SCORE, freq_weights=Y), "only one class"),
        (lambda: gj.roc(Y, SCORE, freq_weights="n"), "Pass the values"),
        (lambda: gj.brier_score([0, 1], [0.5, 1.5]), "1.5 in row 1. It must be a probability"),
        (lambda: gj.confusion(Y, SCORE, np.nan), "threshold is nan"),
        (lambda: gj.calibration(Y, SCORE, 0), "bins is 0"),
        (lambda: gj.roc(Y, SCORE).best_threshold(-1, 2), "costs are -1 and 2"),
        (lambda: gj.roc(Y, SCORE).best_threshold(prevalence=20), "prevalence is 20"),
        (lambda: gj.roc(Y, SCORE).conf_int(95), "level is 95"),
        (lambda: gj.roc(Y, SCORE).compare(SCORE), "another curve"),
        (lambda: gj.roc(Y, SCORE).compare(gj.roc(Y[::-1], SCORE)), "different rows"),
        (
            lambda: gj.roc(pd.Series(Y), SCORE).compare(
                gj.roc(pd.Series(Y, list("abcdef")), SCORE)
            ),
            "different rows",
        ),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(gj.InputError, match=message):
        call()


@pytest.mark.parametrize("option", ["weights", "freq_weights", "trials"])
def test_a_fit_is_measured_with_its_weights(option):
    table = pd.DataFrame({"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [9, 2, 5, 4, 1, 7]})
    people = table.loc[table.index.repeat(table["n"])]
    if option == "trials":
        table = people.groupby("x", as_index=False).agg(y=("y", "sum"), n=("y", "size"))
    fit = gj.glm("y ~ x", table, "binomial", **{option: "n"})
    for measure in MEASURES:
        got, want = measure(fit), measure(people["y"], fit.predict(people))
        assert got == pytest.approx(want) if isinstance(got, float) else str(got) == str(want)


def test_sampling_weights_move_the_estimates_and_their_scale_moves_nothing():
    table = read("pima").assign(w=lambda t: 0.3 + (t["age"] > 30))
    fit = gj.glm("diabetes ~ glu", table, "binomial", weights="w")
    y, risk = table["diabetes"], fit.predict()
    scaled, counted = ({key: 1000 * table["w"]} for key in ("weights", "freq_weights"))
    assert gj.roc(fit).auc == pytest.approx(gj.roc(y, risk, **counted).auc)
    assert gj.brier_score(fit) == pytest.approx(gj.brier_score(y, risk, **counted))
    assert gj.roc(fit).auc_se == pytest.approx(gj.roc(y, risk, **scaled).auc_se)
    assert gj.roc(y, risk, weights=7).auc_se == pytest.approx(gj.roc(y, risk).auc_se)
    got, want = gj.calibration(fit), gj.calibration(y, risk, **scaled)
    assert_allclose(got.tidy().iloc[:, 1:], want.tidy().iloc[:, 1:])
    assert (got.intercept, got.slope) == pytest.approx((0, 1), abs=1e-7)
    assert "sampling weights" in str(got)


def test_the_error_of_a_weighted_area_is_its_spread_over_samples():
    rng, areas = np.random.default_rng(0), []
    for _ in range(300):
        y = np.arange(300) % 2
        areas.append(gj.roc(y, y + rng.normal(size=300), weights=rng.exponential(size=300)))
    spread = np.std([own.auc for own in areas])
    assert np.mean([own.auc_se for own in areas]) == pytest.approx(spread, rel=0.1)
