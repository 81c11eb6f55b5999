"""Pictures of solutions, in matplotlib.

Each function draws on the `ax` that it is given, or on a new figure, and returns it. A picture with two panels takes
and returns a pair. None changes matplotlib's settings.
"""

from svmqp.plot.distribution import margins
from svmqp.plot.regions import boundary

__all__ = ["boundary", "margins"]
