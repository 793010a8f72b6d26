"""Tables, formulas and arrays, checked and turned into aligned float64 arrays."""

from glmjax.data.arrays import from_arrays
from glmjax.data.dataset import Dataset
from glmjax.data.encoder import Encoded, Encoder
from glmjax.data.formulas import from_formula

__all__ = ["Dataset", "Encoded", "Encoder", "from_arrays", "from_formula"]
