import gc
import os

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """The workers share their compiled programs, and leave the user's own alone. The data are
    small, so unless XLA_FLAGS is set, time is not spent on optimising machine code."""
    gc.set_threshold(20_000)  # tracing makes many objects, and collecting them took a twentieth
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    os.environ.setdefault("GLMJAX_CACHE", str(config.rootpath / ".pytest_cache" / "programs"))


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
