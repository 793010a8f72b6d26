"""Two links that no other library has, each in one line."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.optimize import root_scalar

import glmjax as gj

jax.config.update("jax_enable_x64", True)
girls = pd.read_csv(Path(__file__).parents[1] / "tests/reference/data/menarche.csv")

# The distribution function of Student's t on 2 degrees of freedom: heavier tails than the logit's.
student = gj.Link(inverse=lambda eta: 0.5 + eta / (2 * jnp.sqrt(2 + eta**2)), name="Student t")
print(gj.glm("Menarche ~ Age", girls, "binomial", student, trials="Total"), end="\n\n")


def aranda_ordaz(shape):
    """The logit at shape 1, and the complementary log-log as the shape goes to 0."""
    return gj.Link(
        inverse=lambda eta: 1 - (1 + shape * jnp.exp(eta)) ** (-1 / shape), name="Aranda-Ordaz"
    )


X = np.column_stack([np.ones(len(girls)), girls.Age])


def loglik(shape):
    return gj.fit(X, girls.Menarche, "binomial", aranda_ordaz(shape), trials=girls.Total).loglik


# The best shape is where the derivative, taken through the whole fit, is zero.
shape = root_scalar(jax.jit(jax.grad(loglik)), bracket=(0.5, 3.0)).root
print(f"Aranda-Ordaz shape: {shape:.4f}\n")
print(gj.glm("Menarche ~ Age", girls, "binomial", aranda_ordaz(shape), trials="Total"))
