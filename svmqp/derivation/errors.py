"""The refusal that ``derive`` raises."""

from svmqp.errors import SVMQPError


class NotDerivableError(SVMQPError):
    """The problem is not a convex QP that can be written in matrix notation. ``check_dual`` still tests it."""
