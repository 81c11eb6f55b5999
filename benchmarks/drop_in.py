"""Run scikit-learn's own tests of its SVMs, from the installed package, with svmqp's estimators in their place.

    python benchmarks/drop_in.py [arguments for pytest]

A test counts if it fits or builds one of the five estimators, or has one as a parameter. The rest are about LinearSVC.
"""

import os
import re
import sys
from inspect import getsource
from typing import Any

import pytest
import sklearn.svm

from svmqp import estimators

MODULES = ["sklearn.svm.tests.test_svm", "sklearn.svm.tests.test_sparse"]
MENTION = re.compile(rf"\b({'|'.join(estimators.__all__)})\b")
GOAL = 195


class Tally:
    """A pytest plugin that keeps the tests whose source names an estimator, and counts how they end."""

    def __init__(self) -> None:
        self.passed: list[str] = []
        self.others: list[str] = []

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        items[:] = [item for item in items if MENTION.search(getsource(item.function))]

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.when == "call" and report.passed:
            self.passed.append(report.nodeid)
        elif report.when != "teardown" and not report.passed:
            self.others.append(report.nodeid)


def main(arguments: list[str]) -> int:
    for name in estimators.__all__:
        setattr(sklearn.svm, name, getattr(estimators, name))
    tally = Tally()
    options = ["-q", "--tb=line", "--disable-warnings", "-c", os.devnull, "-p", "no:cacheprovider"]
    pytest.main([*options, "--pyargs", *MODULES, *arguments], plugins=[tally])
    total = len(tally.passed) + len(tally.others)
    print(f"{len(tally.passed)} of {total} tests of scikit-learn {sklearn.__version__} pass.")
    return int(len(tally.passed) < GOAL)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
