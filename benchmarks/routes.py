"""Measure the smaller routes, each as a ratio to a peer in the same run.

    python -m benchmarks.routes [--data FOLDER] [path] [memory] [start] [optima]

With no names it runs them all. `optima` needs the folder.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import datasets

import svmqp
from benchmarks import suite
from svmqp import SVM
from svmqp.kernels import RBF


def best_time(function: Callable[..., Any], *args: Any, repeat: int = 3) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        function(*args)
        times.append(time.perf_counter() - start)
    return min(times)


def _dual(X: Any, y: Any, C: float, kernel: Any) -> None:
    SVM(X, y, C, kernel).dual().solve().certificate.raise_if_failed()


def path(folder: Path | None) -> None:
    """The path from C = 1e-3 to 1e3 against separate solves over that range."""
    rng = np.random.default_rng(0)
    grid = rng.integers(0, 5, (300, 2)).astype(float)
    sets = {
        "duplicates": (grid, grid.sum(axis=1) + rng.normal(size=300) > 4.5, 0.5),
        "moons": (*datasets.make_moons(200, noise=0.3, random_state=0), 1),
    }
    for file, gamma in [("esl_mixture.csv", 1), ("heart_scale", 1 / 13)] if folder else []:
        data = svmqp.read_data(folder / file)
        sets[file] = data.X, data.y, gamma
    for name, (X, y, gamma) in sets.items():
        for kernel in (svmqp.kernels.Linear(), RBF(gamma)):
            whole = best_time(lambda *problem: SVM(*problem).path(1e-3, 1e3), X, y, 1, kernel)
            one = np.mean([best_time(_dual, X, y, C, kernel, repeat=1) for C in np.logspace(-3, 3, 20)])
            found = SVM(X, y, 1, kernel).path(1e-3, 1e3)
            gap = max(found.at(C).certificate.gap for C in np.logspace(-3, 3, 100))
            print(f"{name}, {kernel}: {found}, the cost of {whole / one:.1f} solves, worst of 100 gaps {gap:.0e}")


def memory(folder: Path | None) -> None:
    """What `svm.solve()` allocates beyond a 16 MiB cache, as the rows grow."""
    X, y, C, gamma = suite.load("cod-rna", folder) if folder else suite.clusters(60_000, 8, 10)
    order = np.random.default_rng(0).permutation(len(y))
    SVM(X[order[:2000]], y[order[:2000]], C, RBF(gamma)).solve()
    for n in (6_000, 19_000, len(y)):
        tracemalloc.start()
        SVM(X[order[:n]], y[order[:n]], C, RBF(gamma)).solve(cache_size=16, progress=False)
        print(f"{n:,} rows: peak {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB allocated, cache included")
        tracemalloc.stop()


def start(folder: Path | None) -> None:
    """Importing, and the first `svm.solve()` with an empty and with a full cache of compiled code."""

    def python(code: str, **environment: str) -> None:
        subprocess.run([sys.executable, "-c", code], check=True, env=os.environ | environment)

    for code in ("import cvxpy", "import svmqp", "from svmqp import SVM"):
        print(f"{code}: {best_time(python, code):.2f} s")
    first = "import svmqp; svmqp.SVM([0, 1, 2, 3], [0, 1, 0, 1], 9, svmqp.kernels.RBF(1)).solve()"
    with tempfile.TemporaryDirectory() as cache:
        cold, warm = (best_time(lambda: python(first, NUMBA_CACHE_DIR=cache), repeat=1) for _ in range(2))
    print(f"a process that calls solve(): {cold:.1f} s the first time, {warm:.1f} s afterwards")


OPTIMA = [
    ("heart_scale", 1 / 13, 1, 100.8772916),
    ("a1a", 1 / 119, 1, 673.0314114),
    ("svmguide3", 1 / 22, 1, 545.9011469),
    ("svmguide1", None, 1, 376.3765266),
    ("german.numer", None, 1, 519.7215409),
    ("esl_mixture.csv", None, 1e4, 1229796.444),
    ("esl_mixture.csv", None, 0.01, 1.527794465),
]


def optima(folder: Path | None) -> None:
    """The cross-check against optima that an independent active-set method found."""
    for file, gamma, C, expected in OPTIMA if folder else []:
        data, begun = svmqp.read_data(folder / file), time.perf_counter()
        report = SVM(data.X, data.y, C, gamma and RBF(gamma)).cross_check()
        d, seconds = report.dual, time.perf_counter() - begun
        print(
            f"{file}, C = {C:g}: ok {report.ok}, objective off by {d.objective / expected - 1:.0e}, b {d.b:.7f}, "
            f"{len(d.support)} ({len(d.bounded)}) support vectors, {seconds:.1f} s"
        )


def main() -> None:
    sections = {section.__name__: section for section in (path, memory, start, optima)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(sections))
    args = parser.parse_args()
    for name in args.names:
        if name not in sections:
            parser.error(f"choose from {', '.join(sections)}")
        print(f"\n{sections[name].__doc__}")
        sections[name](args.data)


if __name__ == "__main__":
    main()
