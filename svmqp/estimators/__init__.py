"""scikit-learn estimators on svmqp's solver. Each fit carries its certificates."""

from svmqp.estimators.classifier import SVC
from svmqp.estimators.single import SVR, OneClassSVM

__all__ = ["SVC", "SVR", "OneClassSVM"]
