"""Time `cross_check()`: at 2,000 points beside another version of svmqp, and then on large problems.

    git worktree add ../released 509ffb4
    python -m benchmarks.cross_check --against ../released [--data FOLDER] [--only NAME ...]

Each run has a process of its own, which first cross-checks 50 of the points.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn import datasets

from benchmarks import suite
from benchmarks.suite import Task

HERE = Path(__file__).parents[1]
POINTS = 2_000
LINEAR = 0.0
"""The γ that stands for the linear kernel."""
RUN = """
import json, sys, time
import numpy as np
import svmqp

data = np.load(sys.argv[1])
X, y, C, gamma = data["X"], data["y"], float(data["C"]), float(data["gamma"])
kernel = svmqp.kernels.RBF(gamma) if gamma else None
svmqp.SVM(X[:50], y[:50], C, kernel).cross_check()
start = time.perf_counter()
report = svmqp.SVM(X, y, C, kernel).cross_check()
seconds = time.perf_counter() - start
peak = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e6 if sys.platform == "linux" else None
report.raise_if_failed()
print(json.dumps([seconds, peak, len(report.dual.support), len(report.dual.free)]))
"""


def _classes(n: int, C: float, gamma: float, noise: float = 0.0, distance: float = 1.0, d: int = 20) -> Task:
    return Task(*datasets.make_classification(n, d, flip_y=noise, class_sep=distance, random_state=0), C, gamma)


def _moons(n: int, noise: float) -> Task:
    return Task(*datasets.make_moons(n, noise=noise, random_state=0), 10, 1)


def _sample(name: str, folder: Path) -> Task:
    X, y, C, gamma = suite.load(name, folder)
    rows = np.random.default_rng(0).permutation(len(y))[:POINTS]
    return Task(X[rows], y[rows], C, gamma)


SMALL: dict[str, Callable[[], Task]] = {
    "moons": lambda: _moons(POINTS, 0.3),
    "circles": lambda: Task(*datasets.make_circles(POINTS, noise=0.15, factor=0.5, random_state=0), 10, 1),
    "apart": lambda: _classes(POINTS, 1, 0.05, distance=2),
    "noisy": lambda: _classes(POINTS, 1, 0.05, noise=0.2),
    "narrow": lambda: _classes(POINTS, 10, 0.5),
}
LARGE: dict[str, Callable[[], Task]] = {
    "large-moons": lambda: _moons(20_000, 0.17),
    "large-apart": lambda: _classes(20_000, 1, 0.05, distance=2),
    "large-narrow": lambda: _classes(20_000, 100, 0.07, distance=2),
    "largest-moons": lambda: _moons(100_000, 0.17),
    "linear": lambda: suite.clusters(100_000, 10, 1)._replace(gamma=LINEAR),
    "largest-linear": lambda: _classes(1_000_000, 1, LINEAR, distance=2, d=10),
}


def timed(task: Task, checkout: Path) -> tuple[float, float | None, int, int]:
    """Return the seconds, the peak memory in GB, and how many points are support vectors and on the margin."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "task.npz")
        np.savez(file, X=task.X, y=task.y, C=task.C, gamma=task.gamma)
        run = subprocess.run([sys.executable, "-c", RUN, file], cwd=checkout, check=True, stdout=subprocess.PIPE)
    seconds, peak, support, free = json.loads(run.stdout)
    return seconds, peak, support, free


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path, required=True, help="a checkout of the other version")
    parser.add_argument("--data", type=Path, help="the folder that holds the public sets")
    parser.add_argument("--only", nargs="+", metavar="NAME")
    args = parser.parse_args()
    if not (args.against / "svmqp").is_dir():
        parser.error(f"{args.against} has no svmqp folder")
    public = ["spambase", "phoneme", "magic", "mnist5k"] if args.data else []

    ratios = []
    for name in [*SMALL, *public]:
        if not args.only or name in args.only:
            task = SMALL[name]() if name in SMALL else _sample(name, args.data)
            (ours, _, support, free), theirs = timed(task, HERE), timed(task, args.against)[0]
            ratios.append(theirs / ours)
            print(f"| {name} | {support:,} ({free:,}) | {ours:.2f} s | {theirs:.1f} s | {ratios[-1]:.1f} |", flush=True)
    if ratios:
        print(f"The geometric mean of the gains is {statistics.geometric_mean(ratios):.1f}.\n")

    for name, make in LARGE.items():
        if not args.only or name in args.only:
            task = make()
            seconds, peak, support, free = timed(task, HERE)
            size, memory = "{:,} × {}".format(*task.X.shape), f"{peak:.1f} GB" if peak else "not measured"
            print(f"| {name} | {size} | {support:,} ({free:,}) | {seconds:.0f} s | {memory} |", flush=True)


if __name__ == "__main__":
    main()
