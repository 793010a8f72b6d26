"""Time glmjax beside the installed peers, each in its own process, and check that they agree."""

import argparse
import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import glmjax._public  # noqa: F401  No library's import is timed
from benchmarks import (  # noqa: F401
    batched,
    hard,
    harness,
    joint,
    large,
    mixed,
    panels,
    shrinkage,
    single,
    smooths,
    startup,
)
from benchmarks.harness import WORKLOADS

REPORTS = {
    f.__name__: f
    for f in (
        startup.exploring,
        hard.hard_cases,
        hard.memory,
        large.levels,
        large.parquet,
        smooths.coverage,
    )
}
# Monte Carlo error. Other workloads get 0.02, for peers' loose default tolerances.
AGREEMENT = {"bootstrap": 0.25}


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(name, contender, seed, scale, once=False):
    warnings.simplefilter("ignore")
    load, harness.REPEAT = WORKLOADS[name], not once
    try:
        first, warm, answer = load.contenders[contender](
            load.make(np.random.default_rng(seed), scale)
        )
    except (ImportError, FileNotFoundError):
        return "not installed"
    except Exception as error:
        if contender == "glmjax":
            raise
        return f"failed: {type(error).__name__}"
    return first, warm, np.ravel(answer)


def compare(load, options):
    """Print one workload's table, and return whether every answer agrees with glmjax's."""
    times, agreed = {}, True
    print(f"  {'Seconds':30}{'Empty cache':>12}{'New process':>12}{'Warm':>12}")
    with tempfile.TemporaryDirectory() as os.environ["GLMJAX_CACHE"]:
        # Other data, of a slightly different size, fill the cache.
        other = load.name, "glmjax", options.seed + 1, options.scale * 0.98, True
        empty = f"{in_new_process(measure, *other)[0]:.3g}"
        for contender in ["glmjax"] if options.alone else load.contenders:
            result = in_new_process(measure, load.name, contender, options.seed, options.scale)
            if isinstance(result, str):
                print(f"  {contender:30} {result}")
                continue
            *times[contender], answer = result
            if contender == "glmjax":
                ours = answer
            shared = ours[: len(answer)]
            used = (answer != 0) | (shared != 0)  # a lasso's zeros would agree by default
            gap = np.nanquantile(abs(answer - shared)[used], 0.95) / abs(ours).max()
            agreed &= (agrees := gap < AGREEMENT.get(load.name, 0.02))
            first, warm = times[contender]
            verdict = f"differs by {gap:.0e}" + ("" if agrees else "  DISAGREES")
            print(f"  {contender:30}{empty:>12}{first:12.3g}{warm:12.3g}   {verdict}", flush=True)
            empty = ""
    own = times.pop("glmjax")
    if times:
        ratios = zip(np.min(list(times.values()), axis=0) / own, load.target, strict=True)
        first, warm = (
            f"{ratio:.2f}x" + (f" (aim {aim:g}x)" if aim else "") for ratio, aim in ratios
        )
        print(f"  Against the fastest peer: {first} in a new process, {warm} warm")
    return agreed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join([*WORKLOADS, *REPORTS])}")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--scale", type=float, default=1.0, help="multiplies the rows or the models"
    )
    parser.add_argument("--alone", action="store_true", help="skip the peers")
    options, agreed = parser.parse_args(), True
    for name in options.names or [*WORKLOADS, *REPORTS]:
        if name in REPORTS:
            print(f"{name}: {REPORTS[name].__doc__}")
            print(*(f"  {line}" for line in in_new_process(REPORTS[name], options.seed)), sep="\n")
        else:
            print(f"{name}: {WORKLOADS[name].about}")
            agreed &= compare(WORKLOADS[name], options)
    sys.exit(0 if agreed else 1)
