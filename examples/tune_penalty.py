"""Tune a ridge penalty by gradient descent on a validation loss, through the fit."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd

import glmjax as gj

pima = pd.read_csv(Path(__file__).parents[1] / "tests/reference/data/pima.csv")
measures = pima[["npreg", "glu", "bp", "skin", "bmi", "ped", "age"]]
X, y = np.column_stack([np.ones(len(pima)), measures]), pima.diabetes.to_numpy(float)


def validation_loss(log_lambda):
    penalty = gj.Penalty(jnp.exp(log_lambda), l1_ratio=0)
    fit = gj.fit(X[:60], y[:60], "binomial", penalty=penalty)
    return optax.sigmoid_binary_cross_entropy(X[60:] @ fit.coef, y[60:]).mean()


descend, log_lambda = jax.jit(jax.value_and_grad(validation_loss)), 0.0
for step in range(41):
    loss, slope = descend(log_lambda)
    if step % 10 == 0:
        print(f"lambda {np.exp(log_lambda):.4f}  validation loss {loss:.4f}")
    log_lambda -= 10 * float(slope)
print(f"Best lambda: {np.exp(log_lambda):.3f}")
