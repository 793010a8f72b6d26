"""Ways of writing one model that must give the same conclusions."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glmjax as gj
from glmjax.designs.dense import Dense
from tests.cases import assert_close, fit_case, quietly, reference


def conclusions(fit, new, variable="x"):
    """Everything that does not have a value for each fitted row."""
    robust = [fit.with_cov(cov) for cov in ("HC0", "HC1", "HC2", "HC3")]
    robust += [fit.with_cov("HC1", "site"), fit.with_cov(cluster="day")]
    return [
        *(other.slope(variable) for other in (fit, *robust)),
        *(fit.anova(2, test) for test in ("lr", "wald", "score")),
        fit.contrast("g", "a", "b", "ratio", by="day"),
        fit.predict_interval(new),
        fit.pseudo_r2(),
        fit.pearson_chi2,
    ]


def by_row(fit):
    kinds = ("response", "working", "pearson", "deviance", "standardized")
    return np.column_stack([*map(fit.residuals, kinds), fit.influence()])


def assert_same(got, want, rtol=1e-6):
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, rtol, floor=1e-3)


@pytest.mark.parametrize(
    ("response", "family", "link", "options"),
    [
        ("wins", "binomial", "probit", {"trials": "tries"}),
        ("amount", "gamma", "log", {"weights": "w"}),
        ("count", "negative_binomial", "log", {"exposure": "w"}),
    ],
)
def test_frequency_weights_are_repeated_rows(people, response, family, link, options):
    model, repeats = f"{response} ~ x * g + log(z)", people.index.repeat(people["f"])
    short = gj.glm(model, people, family, link, freq_weights="f", **options)
    long = gj.glm(model, people.loc[repeats], family, link, **options)
    assert_same(conclusions(short, people), conclusions(long, people))
    assert_same([by_row(short)[repeats], short.vif()], [by_row(long), long.vif()])
    assert_same([short.simulate(2)], [long.simulate(2)])


def test_trials_give_the_effects_of_their_individuals(people):
    each = people.loc[people.index.repeat(people["tries"])]
    each = each.assign(won=each.groupby(level=0).cumcount() < each["wins"])
    grouped = gj.glm("wins ~ x + g", people, "binomial", trials="tries", cluster="site")
    single = gj.glm("won ~ x + g", each, "binomial", cluster="site")
    got, want = ([f.slope("x"), f.contrast("g", "a", "c", "odds_ratio")] for f in (grouped, single))
    assert_same(got, want)


def test_a_custom_link_matches_the_built_in_one(people):
    links = ("logit", gj.Link(inverse=jax.nn.sigmoid))
    built_in, custom = (gj.glm("yes ~ x * g", people, "binomial", link) for link in links)
    assert_same(conclusions(custom, people), conclusions(built_in, people))
    assert_same([by_row(custom)], [by_row(built_in)])
    small = gj.glm("yes ~ x + g", people, "binomial", gj.Link(inverse=jax.nn.sigmoid))
    assert_close(gj.compare(small, custom).statistic, custom.anova()["statistic"]["x:g"], 1e-8)


def test_an_aliased_term_changes_nothing(people):
    plain = gj.glm("count ~ x + g + z", people, "poisson")
    aliased = quietly(gj.glm, "count ~ x + g + z + I(2 * z)", people, "poisson")
    assert_same([by_row(aliased), aliased.slope("z")], [by_row(plain), plain.slope("z")])
    assert_same([aliased.with_cov("HC3").se[:-1]], [plain.with_cov("HC3").se])
    for test in ("lr", "wald", "score"):
        assert_same([aliased.anova(1, test)[:3]], [plain.anova(1, test)])
        assert aliased.anova(2, test)["df"].tolist() == [1, 2, 0, 0]


def test_an_empty_cell_costs_its_interaction_one_degree_of_freedom(people):
    table = people.assign(h=people["day"] % 3).query("g != 'a' or h != 0")
    fit = quietly(gj.glm, "amount ~ g * C(h)", table)
    assert fit.anova()["df"].tolist() == [2, 2, 3]
    for type in (1, 2, 3):  # in a linear model the three tests are one
        assert_same(
            [fit.anova(type, "wald"), fit.anova(type, "score")], [fit.anova(type, "lr")] * 2
        )
    with pytest.raises(gj.InputError, match=r"do not determine the effect of `g` at 'a'"):
        fit.contrast("g", "a", "b")


def test_separated_rows_count_as_if_left_out(people):
    table = people.assign(yes=people["yes"] * (people["g"] != "c"))
    whole = quietly(gj.glm, "yes ~ x + g", table, "binomial")
    rest, kept = gj.glm("yes ~ x + g", table.query("g != 'c'"), "binomial"), table["g"] != "c"
    for cov in ("HC1", "HC3"):
        assert_same([whole.with_cov(cov).se], [[*rest.with_cov(cov).se, np.nan]])
    assert_same([by_row(whole)[kept]], [by_row(rest)])
    assert (whole.residuals("pearson")[~kept] == 0).all()
    got, want = (fit.slope("x")[["estimate", "se"]] for fit in (whole, rest))
    assert_same([got], [want * kept.mean()])
    assert whole.predict_interval()[~kept].drop(columns="estimate").isna().all(axis=None)
    assert (whole.simulate(5)[~kept] == 0).all(axis=None)
    assert whole.anova()["p_value"]["g"] < 1e-5
    assert whole.anova(test="score")["p_value"]["g"] < 1e-5


def test_an_ill_conditioned_design_keeps_its_digits(people):
    table = people.assign(year=2000 + np.round(8 * people["x"]))
    raw = gj.glm("count ~ year + I(year**2) + I(year**3) + g", table, "poisson")
    good = gj.glm("count ~ poly(year, 3) + g", table, "poisson")
    small = gj.glm("count ~ g", table, "poisson")
    got, want = (
        [
            by_row(fit),
            fit.predict_interval(table),
            fit.with_cov("HC3").slope("year"),
            fit.contrast("year", 1995, 2005, "ratio"),
            fit.with_cov(cluster="site").hypothesis(np.eye(6)[1:4]).statistic,
            *(gj.compare(small, fit, test).statistic for test in ("wald", "score")),
        ]
        for fit in (raw, good)
    )
    assert_same(got, want, 1e-5)


def test_leverages_sum_to_the_rank_on_filip():
    (case,) = (c.values[0] for c in reference("certified") if "filip" in c.id)
    fit = fit_case(case)
    assert_close(fit.influence()["leverage"].sum(), 11, 1e-6)
    lr, wald = (fit.anova(1, test)["statistic"] for test in ("lr", "wald"))
    assert_close(wald, lr, 1e-4)


def test_a_matrix_gives_what_its_formula_does(people):
    X = people[["x", "z"]].assign(one=1.0)
    matrix = gj.glm(X, people["yes"], "binomial", cluster=people["site"])
    formula = gj.glm("yes ~ x + z", people, "binomial", cluster="site")
    got, want = (
        [fit.slope("x", by=people["g"]), fit.contrast("z", 1, 3), fit.anova(), fit.vif()]
        for fit in (matrix, formula)
    )
    assert_same(got, want)


def test_a_firth_fits_leverages_sum_to_its_rank(people):
    fit = gj.glm("yes ~ x + z", people, "binomial", method="firth")
    assert_close(fit.influence()["leverage"].sum(), 3, 1e-7)


def test_theta_is_estimated_again_in_each_model(people):
    small, large = (gj.glm(f"count ~ {x}", people, "negative_binomial") for x in ("g", "g + x"))
    got = [gj.compare(small, large).statistic, large.anova()["statistic"]["x"]]
    assert_close(got, [2 * (large.loglik - small.loglik)] * 2, 1e-9)


def test_clusters_reach_every_test_and_interval(people):
    fit = gj.glm("amount ~ x + g", people, cov="HC0", cluster="site")
    row = fit.tidy().loc["x", ["estimate", "se", "lower", "upper", "p_value"]].astype(float)
    assert_close((row["upper"] - row["estimate"]) / row["se"], 2.200985160, 1e-9)  # t on 11 df
    for table in (fit.slope("x"), fit.contrast("x", 0, 1), fit.delta(lambda b: b["x"], null=0)):
        assert_close(table.iloc[0, :5], row, 1e-8)
    small = gj.glm("amount ~ g", people)
    tests = [fit.hypothesis("x = 0"), fit.anova().loc["x"], gj.compare(small, fit)]
    assert_close([test.p_value for test in tests], [row["p_value"]] * 3, 1e-8)
    band = fit.predict_interval({"x": 0, "g": "a"})
    assert_close(band[["lower", "upper"]], fit.conf_int()[:1], 1e-9)


def test_clusters_stay_aligned_after_rows_are_dropped(people):
    table = people.assign(x=people["x"].mask(people.index % 7 == 0))
    want = gj.glm("amount ~ x", table.dropna(), cluster="site").se
    fit, sites = gj.glm("amount ~ x", table), table["site"].to_numpy()
    table["site"] = 0
    assert_same([fit.with_cov(cluster=given).se for given in ("site", sites)], [want] * 2, 1e-12)


def test_delta_differentiates_any_function(people):
    fit = gj.glm("amount ~ x + z", people, "gamma", "log")
    _, a, b = fit.coef
    gradient = np.array([0, 1 / b, -a / b**2])
    got = fit.delta(lambda coef: {"ratio": coef[1] / coef[2], "exp": jnp.exp(coef[1])})
    assert got.index.tolist() == ["ratio", "exp"]
    assert_close(got["se"], [np.sqrt(gradient @ fit.cov @ gradient), np.exp(a) * fit.se["x"]], 1e-9)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.floats(-6, 6), st.floats(-1e4, 1e4))
def test_conclusions_ignore_units_and_row_order(people, seed, magnitude, origin):
    scale = 10**magnitude
    moved = people.assign(x=scale * (people["x"] + origin)).sample(frac=1, random_state=seed % 99)
    fit, other = (gj.glm("yes ~ x * g", t, "binomial", cov="HC2") for t in (people, moved))
    assert_close(other.slope("x").iloc[:, :4] * scale, fit.slope("x").iloc[:, :4], 1e-6)
    assert_same([other.anova(), other.influence().sort_index()], [fit.anova(), fit.influence()])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 2**32))
def test_a_hypothesis_depends_only_on_its_span(people, seed):
    rng, fit = np.random.default_rng(seed), gj.glm("count ~ x + z + g", people, "poisson")
    L, rhs, mix = rng.normal(size=(3, 5)), rng.normal(size=3), rng.normal(size=(3, 3))
    gap = L @ fit.coef - rhs
    want = gap @ np.linalg.solve(L @ fit.cov.to_numpy() @ L.T, gap)
    assert_close(fit.hypothesis(mix @ L, mix @ rhs).statistic, want, 1e-7)


@pytest.mark.parametrize(("rows", "width"), [(60_001, 20), (3000, 70), (5, 1)])
@pytest.mark.parametrize("order", "CF")
def test_passes_in_blocks_match_whole_products(rows, width, order):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(rows, width)), order=order)
    weights, matrix, codes = rng.random(rows), rng.random((width, width)), np.arange(rows) % 4
    got = (
        Dense(X).gram(weights),
        Dense(X).quadratic(matrix),
        Dense(X).sum_by(weights, codes),
    )
    weighted = X.T * weights
    assert_same(got, [weighted @ X, (X @ matrix * X).sum(1), (weighted @ np.eye(4)[codes]).T], 1e-9)
