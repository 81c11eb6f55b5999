"""The data of a user's own formulation, as its solutions keep it."""

from dataclasses import dataclass

from svmqp.inputs.points import Sample
from svmqp.kernels.spaces import Space
from svmqp.problem.problem import describe
from svmqp.problem.task import Task
from svmqp.storage import Stored


@dataclass(frozen=True)
class Setting(Stored):
    """What is needed to predict and to draw. `space` holds the points of `sample`, and then any further sets."""

    sample: Sample
    space: Space
    task: Task
    title: str
    parameters: dict[str, float]

    def describe(self) -> str:
        """Name the problem in one line."""
        return describe(self.title, self.sample, self.space, self.parameters)
