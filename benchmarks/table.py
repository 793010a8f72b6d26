"""Time a list of features, each call in a new process, and print a Markdown table."""

import argparse
import inspect
import multiprocessing
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from benchmarks.features import FEATURES
from benchmarks.inputs import COLUMNS, MODULES, Inputs

PATIENCE = 0.25  # seconds, after which no further warm call begins
SLOW = 3  # seconds, beyond which a peer's first call stands for its warm ones
AGREEMENT = 0.02  # for peers' loose default tolerances


class Timing(NamedTuple):
    first: float
    warm: float
    answer: np.ndarray | None


def measure(name, library, rows, seed, folder):
    warnings.simplefilter("ignore")
    feature, inputs = FEATURES[name], Inputs(rows, seed, folder)
    call, seconds = feature.calls[library], []
    wanted = inspect.signature(call).parameters

    def once():
        arguments = [inputs[argument] for argument in wanted]
        began = time.perf_counter()
        answer = call(*arguments)
        seconds.append(time.perf_counter() - began)
        return answer

    answer = once()
    deadline = time.perf_counter() + PATIENCE
    calls = 1 if library != "glmjax" and seconds[0] > SLOW else 2
    while len(seconds) < calls or time.perf_counter() < deadline:
        once()
    scale = inputs.models / len(inputs.few) if "few" in wanted else 1
    answer = np.asarray(answer, float).ravel() if feature.comparable else None
    return Timing(seconds[0] * scale, np.median(seconds[1:] or seconds) * scale, answer)


def in_new_process(*arguments):
    """Forked from one that has imported the libraries, and has compiled nothing."""
    context = multiprocessing.get_context("forkserver")
    installed = [name for name in MODULES.values() if find_spec(name.partition(".")[0])]
    context.set_forkserver_preload([__name__, "glmjax._public", *installed])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(measure, *arguments).result()


def agree(ours, theirs):
    """A peer that loops answers for the first models only."""
    return ours is None or abs(theirs - ours[: len(theirs)]).max() <= AGREEMENT * abs(ours).max()


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def cells(name, rows, options, folder):
    """glmjax's first and warm times, the fastest peer and the speed-up; and any complaints."""
    own, *peers = FEATURES[name].calls
    in_new_process(name, own, rows, options.seed, folder)  # which fills the cache
    ours, times, complaints = in_new_process(name, own, rows, options.seed, folder), {}, []
    for peer in [] if options.alone else peers:
        try:
            theirs = in_new_process(name, peer, rows, options.seed, folder)
        except ImportError:
            continue
        except Exception as error:
            complaints.append(f"{peer} failed with {error!r}")
            continue
        times[peer] = theirs.warm
        complaints += [] if agree(ours.answer, theirs.answer) else [f"{peer} gave another answer"]
    row = [duration(ours.first), duration(ours.warm), "", ""]
    if times:
        best = min(times, key=times.get)
        library = best.partition("_")[0].replace("sklearn", "scikit-learn")
        row[2:] = f"{library}, {duration(times[best])}", f"{times[best] / ours.warm:,.2f}x"
    return row, [f"{name} at {rows:,} rows: {complaint}" for complaint in complaints]


def main(arguments):
    parser = argparse.ArgumentParser("python -m benchmarks features", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(FEATURES)}")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 1_000_000])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    options, complaints = parser.parse_args(arguments), []
    if unknown := set(options.names) - set(FEATURES):
        parser.error(f"no feature is called {', '.join(sorted(unknown))}")

    def show(row):
        print("|", " | ".join(row), "|", flush=True)

    sizes = (f"{Inputs(n, 0, '').models:,} at {n:,} rows" for n in options.rows)
    print(f"{COLUMNS} columns. Models in a batch, or replicates: {', '.join(sizes)}.\n")
    heads = [(f"{n:,} rows: new process", "Warm", "Fastest peer", "Speed-up") for n in options.rows]
    show(["Feature", *np.ravel(heads)])
    show(["---"] * (1 + np.size(heads)))
    with tempfile.TemporaryDirectory() as folder:
        for name in options.names or FEATURES:
            row = [f"`{name}`"]
            for rows in options.rows:
                times, more = cells(name, rows, options, folder)
                row += times
                complaints += more
            show(row)
    sys.exit("\n".join(complaints) or 0)
