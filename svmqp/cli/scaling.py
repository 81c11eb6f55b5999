"""Scale the features by what the training rows show, and any other rows in the same way."""

from typing import Any, Literal, TypeAlias

import scipy.sparse as sp
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from svmqp.numerics.arrays import dense

Scaling: TypeAlias = Literal["standard", "range"] | None
NAME_SUFFIX = {"standard": ", standardized", "range": ", scaled", None: ""}
"""What follows the name of a scaled feature, in a picture."""


def scaled(scaling: Scaling, training: Any, *others: Any) -> list[Any]:
    """Return the `training` points and the `others`, scaled. A sparse matrix is not shifted, so its zeros stay."""
    if scaling is None:
        return [training, *others]
    if sp.issparse(training):
        scaler = StandardScaler(with_mean=False) if scaling == "standard" else MaxAbsScaler()
        return [scaler.fit_transform(training), *map(scaler.transform, others)]
    if scaling == "standard":
        scaler = StandardScaler().fit(training)
        return [scaler.transform(dense(X)) for X in (training, *others)]
    scaler = MinMaxScaler((-1, 1)).fit(training)
    points = [scaler.transform(dense(X)) for X in (training, *others)]
    for X in points:
        X[:, scaler.data_range_ == 0] = 0  # a constant feature has no range to map, and svm-scale leaves it out too
    return points


def scaling_note(scaling: Scaling, training: Any) -> str:
    """Say what `scaled` does to these training points."""
    what = "standardized" if scaling == "standard" else "scaled to [−1, 1]"
    note = f"The features were {what} by the training rows."
    if sp.issparse(training):
        return f"{note} They are sparse, so they were not centred."
    if scaling == "range" and (constant := int((training == training[0]).all(axis=0).sum())):
        return f"{note} Those that are constant there ({constant:,} of {training.shape[1]:,}) are 0 in every file."
    return note
