"""How long the explorer takes from a change to new results: one request from the browser, answered and serialized.

python benchmarks/explorer.py [--points 100] [--moves 20]
"""

import argparse
import json
import time

import numpy as np
from sklearn.datasets import make_moons

from svmqp import kernels
from svmqp.widgets import explore

CASES = {
    "linear, C = 1": {},
    "linear, C = 1000": {"C": 1000},
    "cubic, C = 10": {"C": 10, "kernel": kernels.Polynomial(3)},
    "RBF γ = 1, C = 10": {"C": 10, "kernel": kernels.RBF(1.0)},
    "RBF γ = 30, C = 10": {"C": 10, "kernel": kernels.RBF(30.0)},
    "RBF γ = 10, hard margin": {"C": np.inf, "kernel": kernels.RBF(10.0)},
    "RBF γ = 1, without yᵀλ = 0": {"C": 10, "kernel": kernels.RBF(1.0), "without": "balance"},
    "RBF γ = 1, without λ ≥ 0": {"C": 10, "kernel": kernels.RBF(1.0), "without": "lower"},
    "RBF γ = 10, without λ ≤ C": {"C": 10, "kernel": kernels.RBF(10.0), "without": "upper"},
}


def drag(explorer, moves):
    """Drag the first point across the plane. Return each step's wall and processor time in ms, and its verdict."""
    for step, place in enumerate(np.linspace([-1.0, -0.5], [2.0, 1.0], moves).tolist()):
        scene = explorer._scene
        state = scene["state"] | {"X": [place, *scene["state"]["X"][1:]]}
        text = json.dumps({"token": str(step), "revision": scene["revision"], "state": state})
        wall, processor = time.perf_counter(), time.process_time()
        explorer._handle_custom_msg(json.loads(text), [])
        json.dumps(explorer._scene)
        yield 1e3 * (time.perf_counter() - wall), 1e3 * (time.process_time() - processor), bool(explorer.report)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=100)
    parser.add_argument("--moves", type=int, default=20)
    options = parser.parse_args()
    X, y = make_moons(options.points, noise=0.25, random_state=0)
    print(f"{options.points} points of two moons, {options.moves} moves, times in ms")
    print(f"{'problem':<30}{'median':>8}{'slowest':>9}{'median CPU':>12}{'checks passed':>15}")
    for name, settings in CASES.items():
        wall, processor, passed = np.transpose(list(drag(explore(X, y, **settings), options.moves)))
        print(f"{name:<30}{np.median(wall):8.0f}{wall.max():9.0f}{np.median(processor):12.0f}{passed.mean():15.0%}")


if __name__ == "__main__":
    main()
