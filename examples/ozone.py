"""How does ozone depend on the weather? New York, in the summer of 1973."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import glmjax as gj
from glmjax import plots

ROOT = Path(__file__).parents[1]
days = pd.read_csv(ROOT / "tests/reference/data/airquality.csv")

fit = gj.glm("Ozone ~ s(Solar_R) + s(Wind) + s(Temp)", days, "gamma", "log")
print(fit, fit.check_k().round(2), sep="\n\n")

# Are the curves worth having, and do wind and temperature act together?
others = {
    "Straight": fit.update("Ozone ~ Solar_R + Wind + Temp"),
    "Additive": fit,
    "Interacting": fit.update(". ~ . + ti(Wind, Temp)"),
}
print({name: round(own.aic, 1) for name, own in others.items()})

slopes = fit.smooth("s(Wind)", derivative=True, simultaneous=True)
falling = slopes["Wind"][slopes["upper"] < 0]
print(f"Ozone falls as the wind rises from {falling.min():.0f} to {falling.max():.0f} mph.")
print(fit.contrast("Wind", 5, 15))

figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained", sharey=True)
for name, ax in zip(fit.smooths.index, axes, strict=True):
    plots.smooth(fit, name, ax=ax)
(out := ROOT / "examples/figures").mkdir(exist_ok=True)
figure.savefig(out / "ozone.png", dpi=150)
