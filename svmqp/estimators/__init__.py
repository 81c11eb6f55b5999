"""scikit-learn estimators on svmqp's solver. Each fit carries its certificates."""

from svmqp.estimators.classifier import SVC, NuSVC
from svmqp.estimators.single import SVR, NuSVR, OneClassSVM

__all__ = ["SVC", "SVR", "NuSVC", "NuSVR", "OneClassSVM"]
