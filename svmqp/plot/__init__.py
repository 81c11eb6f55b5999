"""Pictures of solutions, in matplotlib.

Each function draws on the `ax` that it is given, or on a new figure, and returns it. A picture with two panels takes
and returns a pair. None changes matplotlib's settings.
"""

from svmqp.plot.arrows import weight_vector
from svmqp.plot.distribution import margins
from svmqp.plot.geometry import hulls
from svmqp.plot.lifting import feature_space
from svmqp.plot.matrix import gram
from svmqp.plot.multipliers import slackness
from svmqp.plot.objectives import convergence
from svmqp.plot.regions import boundary
from svmqp.plot.regression import tube
from svmqp.plot.trajectory import path

__all__ = [
    "boundary",
    "convergence",
    "feature_space",
    "gram",
    "hulls",
    "margins",
    "path",
    "slackness",
    "tube",
    "weight_vector",
]
