"""Tables and figures for a paper hold the fit's numbers, and the user's text as text."""

import io
import re
import sys
from html.parser import HTMLParser

import docx
import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import glmjax as gj
from glmjax import plots
from tests.cases import quietly, read

AWKWARD = r"[a] <b>*x*</b> | _y_ $z$ & 5% \input{f} `c` ~^#"


@pytest.fixture(scope="module")
def models(fit):
    crude = fit.update(". ~ C(race, contr.treatment('White'))")
    return {"Crude": crude, "Adjusted": fit.update(". ~ race + C(smoke) + ns(age, 2) + lwt")}


def rows_of(table):
    frame = table.to_frame()
    return {name: [*cells] for name, cells in zip(frame.index, frame.to_numpy(), strict=True)}


def test_models_stand_side_by_side(models):
    rows = rows_of(gj.table(models, exponentiate=True, labels={"race": "Race", "smoke: 1": "Yes"}))
    assert [*rows] == [
        *("Race", "  White", "  Black", "  Other", "smoke", "  0", "  Yes", "ns(age, 2)", "lwt"),
        "Observations",
    ]
    assert (rows["  White"][0], rows["  Black"][2]) == ("Reference", "Reference")
    assert rows["ns(age, 2)"] == ["", "", "Included", ""]
    want = models["Adjusted"].tidy(True)
    for row, term, digits in (("  Yes", "C(smoke)[T.1]", 2), ("lwt", "lwt", 3)):
        value, lower, upper = (
            f"{v:.{digits}f}" for v in want.loc[term, ["estimate", "lower", "upper"]]
        )
        assert rows[row][2:] == [f"{value} ({lower} to {upper})", f"{want['p_value'][term]:.3f}"]
    chosen = gj.table(models, terms=["lwt", "race: Other"], digits=1, p_values=False)
    assert [*rows_of(chosen)] == ["lwt", "race", "  Other", "Observations"]
    assert rows_of(chosen)["lwt"] == ["", "0.0 (0.0 to 0.0)"]


def test_notes_say_what_a_head_does_not(fit, models):
    text = " ".join(str(gj.table({"A": models["Crude"], "B": fit.with_cov("HC1")}, True)).split())
    assert "B: Standard errors are robust (HC1)." in text
    assert "B: For smoke, the odds ratio at race = Black is shown." in text


def test_any_kind_of_fit_has_a_table(fit):
    apart = quietly(gj.glm, "HG ~ NV + PI", read("endometrial"), "binomial")
    classes = gj.glm("partic ~ children + hincome", read("womenlf"), "multinomial")
    shrunk, pooled = fit.update(penalty=gj.Penalty(0.01)), gj.pool([fit, fit])
    rows = rows_of(gj.table([apart, classes, shrunk, pooled], True, p_values=False))
    assert re.fullmatch(r"inf \(\d+\.\d+ to inf\)", rows["NV"][0])
    assert {"parttime", "  children", "    present"} <= {*rows}
    assert rows["age"][2] == f"{np.exp(shrunk.coef['age']):.2f}"
    assert rows["Imputations"] == ["", "", "", "2"]


class Texts(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.found = []
        self.feed(page)

    def handle_data(self, data):
        self.found.append(data.strip().removesuffix(": Log odds ratio (95% CI)"))


def test_text_stays_text(births, tmp_path):
    fit = gj.glm("low ~ race", births.replace({"Other": AWKWARD}), "binomial")
    table = gj.table({AWKWARD: fit}, labels={"race": AWKWARD}, title=AWKWARD, notes=[AWKWARD])
    for ending in ("html", "md", "tex", "docx"):
        table.save(tmp_path / f"table.{ending}")
    html, markdown, latex = (
        (tmp_path / f"table.{end}").read_text("utf-8") for end in ("html", "md", "tex")
    )
    for page in (html, table._repr_html_(), MarkdownIt().enable("table").render(markdown)):
        assert Texts(page).found.count(AWKWARD) == 5
    paper = docx.Document(io.BytesIO((tmp_path / "table.docx").read_bytes()))
    cells = [[cell.text for cell in row.cells] for row in paper.tables[0].rows]
    assert [own.text for own in paper.paragraphs] == [AWKWARD] * 2
    assert cells[0] == ["", AWKWARD, AWKWARD]
    assert cells[2:] == [[name.strip(), *own] for name, *own in table.to_frame().itertuples()]
    assert latex.count(r"\$z\$ \& 5\% \textbackslash{}input\{f\}") == 5
    body = latex.split("\\midrule")[1].split("\\bottomrule")[0].strip().splitlines()
    assert {line.replace(r"\&", "").count("&") for line in body} == {2}
    assert not re.search(r"\\\\\s*[\[*]", latex)
    gj.table(fit, labels={"race": "two\nlines\0"}).save(tmp_path / "control.docx")


@pytest.mark.parametrize("note", ["12. Adjusted", "3) Crude", "    indented", "- none", "2024."])
def test_a_note_is_one_paragraph_of_markdown(fit, note):
    page = MarkdownIt().render(gj.table(fit, notes=note).to_markdown())
    assert page.endswith(f"<p>{note.strip()}</p>\n")


def test_mistakes_are_named(fit, monkeypatch):
    for message, call in {
        "Unknown label 'Race'. Did you mean 'race'": lambda: gj.table(fit, labels={"Race": "x"}),
        "Unknown term 'agee'": lambda: gj.table(fit, terms=["agee"]),
        "Unknown file ending '.pdf'": lambda: gj.table(fit).save("table.pdf"),
        "not DataFrame": lambda: gj.table(fit.tidy()),
    }.items():
        with pytest.raises(gj.InputError, match=message):
            call()
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(ImportError, match="the extra `table`"):
        gj.table(fit).to_docx()


def test_a_forest_of_several_fits(models):
    ax = plots.forest(models, ["race: Other", "C(smoke)[T.1]"], ax=Figure().add_subplot())
    assert [own.get_text() for own in ax.get_yticklabels()] == ["race: Other", "smoke: 1"]
    points = {line.get_label(): line.get_xdata() for line in ax.lines}
    assert_allclose(points["Crude"], np.exp(models["Crude"].coef.iloc[2]))
    assert_allclose(points["Adjusted"], np.exp(models["Adjusted"].coef.iloc[[1, 3]]))
    assert ax.lines[-1].get_ydata()[1] == 1  # alone, and so beside its label
    mixed = [models["Crude"], models["Crude"].update(link="log")]
    assert plots.forest(mixed, ax=Figure().add_subplot()).get_xlabel() == "Ratio (95% interval)"


def test_means_are_drawn(fit, models):
    means = fit.means("race", by="smoke")
    ax = plots.means(means, ax=Figure().add_subplot())
    assert [line.get_label() for line in ax.lines] == ["smoke = 0", "smoke = 1"]
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), means.tidy()["estimate"])
    curve = models["Adjusted"].means("age", at={"age": range(16, 40, 2)}, scale="link")
    ax = plots.means(curve, 25, ratio=True, ax=Figure().add_subplot())
    drawn = dict(ax.lines[0].get_xydata())
    assert (drawn.pop(25), ax.get_ylabel()) == (1, "Odds ratio against age = 25")
    assert_allclose([*drawn.values()], curve.versus(25, ratio=True)["estimate"])


def test_a_fit_of_only_a_smooth(births):
    fit = gj.glm("low ~ 0 + s(lwt, k=5)", births, "binomial")
    assert gj.table(fit, True).to_frame().iloc[0, 0] == f"Smooth, {fit.edf:.1f} edf"
    means = fit.means("lwt", at={"lwt": [100, 150]}, scale="link")
    assert means.pairs(ratio=True).estimate.item() == pytest.approx(
        np.exp(means.pairs().estimate.item())
    )
