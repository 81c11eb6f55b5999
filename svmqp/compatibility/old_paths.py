"""The modules that pickles of version 1 name, and where each of their contents is now."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_RETIRED = "compatibility.version_1"
MOVED = {
    "data": "inputs.points",
    "derivation.blocks": "derivation.parsing.blocks",
    "derivation.inputs": "derivation.parsing.inputs",
    "derivation.notation": "display.typesetting",
    "derivation.program": "derivation.algebra.symbolic_qp",
    "derivation.reading": "derivation.parsing.parser",
    "derivation.tree": "derivation.parsing.block_qp",
    "derivation.unrecognized": "derivation.parsing.letters",
    "derivation.verdict": "derivation.checking.verdict",
    "duplicates": "routes.duplicates",
    "form": _RETIRED,
    "instance": _RETIRED,
    "notation": "display.notation",
    "path": "routes.path",
    "program": _RETIRED,
    "rational": "routes.exact",
    "rational.solution": "routes.exact.solution",
    "report": "certificate.report",
    "solution": "certificate.solution",
    "solvers.homotopy": "solvers.box.homotopy",
    "space": "kernels.spaces",
    "space.base": "kernels.spaces.base",
    "space.explicit": "kernels.spaces.explicit",
    "space.implicit": "kernels.spaces.implicit",
    "statement": "formulations.statement",
    "svm": "formulations.soft_margin",
    "variants": "formulations",
    "variants.least_squares": "formulations.least_squares",
    "variants.multiclass": "formulations.multiclass",
    "variants.nu": "formulations.nu",
    "variants.one_class": "formulations.one_class",
    "variants.squared_hinge": "formulations.squared_hinge",
    "variants.svr": "formulations.svr",
}
RENAMED = {
    ("derivation.inputs", "Inputs"): "InputTable",
    ("derivation.program", "Program"): "SymbolicQP",
    ("derivation.reading", "Reading"): "ParsedPrimal",
    ("derivation.tree", "Column"): "ColumnBlock",
    ("derivation.tree", "Row"): "RowBlock",
}


class _Forwarder(ModuleType):
    """An old module. It imports the new one only when something in it is asked for."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that walk through all modules ask for __file__ and the like
            raise AttributeError(name)
        old = self.__name__.removeprefix("svmqp.")
        return getattr(import_module(f"svmqp.{MOVED[old]}"), RENAMED.get((old, name), name))


def install() -> None:
    """Let Python import each old path."""
    for old in MOVED:
        sys.modules[f"svmqp.{old}"] = _Forwarder(f"svmqp.{old}")
