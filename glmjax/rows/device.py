"""Rows that stay on an accelerator, so that a sweep sends only the parameters."""

from glmjax.core.model import Model
from glmjax.core.sweep import Sums, Trial
from glmjax.designs.resident import Resident
from glmjax.rows.memory import InMemory, sweep_padded


class OnDevice(InMemory):
    def sweep(self, model: Model, trial: Trial, with_information: bool = True) -> Sums:
        block = self.first
        if not all(isinstance(own, Resident) for own in block.designs if own):  # as in a sample
            return super().sweep(model, trial, with_information)
        resident = block._replace(marks=None).map_vectors(block.design.vector)
        resident = resident.with_designs(own and own.traced for own in block.designs)
        padded = [own and own.columns for own in block.designs]
        slabs = [lambda: (resident, (0, len(block.y)))]
        return sweep_padded(model, block, padded, slabs, trial, with_information)
