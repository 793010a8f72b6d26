"""Which of 5,088 genes differ between kidney and liver? The answer is compared with edgeR's."""

from pathlib import Path

import numpy as np
import pandas as pd

import glmjax as gj

DATA = Path(__file__).parent / "data"
counts = pd.read_csv(DATA / "marioni.csv", index_col="gene").T  # a row for each sample
samples = pd.DataFrame({"tissue": counts.index.str[4:]}, counts.index)

genes = gj.glm_many("~ tissue", samples, "negative_binomial", responses=counts, size_factors=True)
print(genes)
table = genes.test("tissue")
print(table.sort_values("p_value").head())

edger = pd.read_csv(DATA / "marioni_edger.csv").set_axis(table.index)
ours, theirs = table.fdr < 0.05, edger.fdr < 0.05
finite = np.isfinite(table.estimate)
print(
    f"\nAt a false discovery rate of 5%, glmjax finds {ours.sum():,} genes and edgeR "
    f"{theirs.sum():,}, with {(ours & theirs).sum():,} in common. They give the same verdict on "
    f"{(ours == theirs).mean():.1%} of genes, and their finite log ratios have correlation "
    f"{table.estimate[finite].corr(edger.log2_ratio[finite]):.4f}."
)
