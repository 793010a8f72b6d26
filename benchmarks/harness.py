"""Workloads, the libraries that compete on them, and how one of them is timed."""

import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import numpy as np

WORKLOADS = {}
REPEAT = True  # whether to time later calls


@dataclass
class Workload:
    """`make(rng, scale)` gives the data. Each contender takes it and returns the call to time."""

    name: str
    about: str
    target: tuple  # how many times faster than the fastest peer: in a new process, and warm
    make: Callable
    contenders: dict = field(default_factory=dict)

    def __call__(self, name, share=1.0):
        """Register a contender. A slow one does only the first `share` of the models."""

        def register(prepare):
            self.contenders[name] = lambda data: time_call(prepare(data), share)
            return prepare

        return register

    def in_r(self, name, setup, call, share=1.0):
        """Register an R expression, which sees the data's arrays under their names."""
        self.contenders[name] = lambda data: time_in_r(data, setup, call, share)


def workload(about, target):
    """`target` is a pair, or a number if there is an aim only for the warm call."""
    aims = target if isinstance(target, tuple) else (None, target)

    def register(make):
        def data(rng, scale):
            return SimpleNamespace(**make(rng, scale))

        WORKLOADS[make.__name__] = Workload(make.__name__, about, aims, data)
        return WORKLOADS[make.__name__]

    return register


def time_call(call, share):
    """The first call's seconds, the least of the later ones', and the answer."""
    seconds = []
    while len(seconds) < 1 + 2 * REPEAT or (
        REPEAT and sum(seconds[1:]) < 1 and len(seconds) < 2000
    ):
        began = time.perf_counter()
        answer = call()
        seconds.append(time.perf_counter() - began)
    warm = min(seconds[1:] or seconds)
    return seconds[0] + warm * (1 / share - 1), warm / share, answer


def time_in_r(data, setup, call, share):
    with tempfile.TemporaryDirectory() as folder:
        lines = []
        for name, values in vars(data).items():
            if isinstance(values, np.ndarray):
                values.T.astype(float).tofile(Path(folder, name))
                lines.append(f'{name} <- readBin("{name}", "double", {values.size})')
                lines.append(f"dim({name}) <- c{values.shape}" if values.ndim == 2 else "")
        lines += [
            f"suppressMessages({{{setup}}})",
            f'run <- function() system.time(answer <<- suppressMessages({{{call}}}))[["elapsed"]]',
            'writeBin(c(run(), run(), as.double(answer)), "out")',
        ]
        done = subprocess.run(["Rscript", "-e", "\n".join(lines)], cwd=folder, capture_output=True)
        if done.returncode:
            raise ImportError(done.stderr.decode())
        first, warm, *answer = np.fromfile(Path(folder, "out"))
    return first / share, warm / share, np.array(answer)


def design(rng, n, p):
    X = rng.standard_normal((int(n), p))
    X[:, 0] = 1
    return X


def bernoulli(rng, eta):
    return (rng.random(eta.shape) < 1 / (1 + np.exp(-eta))).astype(float)
