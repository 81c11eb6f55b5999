"""Draw the pictures of the README and the manual: ``python docs/images/make.py``."""

from pathlib import Path

from matplotlib.figure import Figure

import svmqp
from svmqp import kernels, plot
from svmqp.reading import builtin

moons = builtin("moons")
solution = svmqp.SVM(moons.X, moons.y, C=10, kernel=kernels.RBF(gamma=1.0)).dual().solve()

figure = Figure(figsize=(9, 4.5), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[1.1, 1])
plot.boundary(solution, left).set_title("The primal: a boundary and its margins")
plot.slackness(solution, right).set_title("The dual: a multiplier for each point")
figure.savefig(Path(__file__).with_name("boundary.png"), dpi=100, bbox_inches="tight", metadata={"Software": None})
