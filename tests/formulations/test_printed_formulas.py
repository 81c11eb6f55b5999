"""Each formula that a reader is shown is the one that CVXPY is given.

The tests read the printed text as mathematics, and compare its value with the statement's at random variables.
"""

import functools
import itertools
import re

import cvxpy as cp
import numpy as np
import pytest

import svmqp
import svmqp.dual
import svmqp.primal

N, D, CLASSES = 7, 2, 3
rng = np.random.default_rng(0)
POINTS, TARGETS = rng.normal(size=(N, D)) + 1, rng.normal(size=N)
SIGNS, LABELS = np.array([1, -1, 1, 1, -1, 1, -1]), np.array([0, 1, 2, 2, 0, 1, 0])
C, NU, EPSILON = 1.7, 0.6, 0.3

BRACKETS = r"\((?:[^()]|\([^()]*\))*\)"
TERM = re.compile(rf"([+−]?) *((?:{BRACKETS}|[^+−()])+)")
FACTOR = re.compile(rf"[· ]*(/?)(Σ.*|(?:Diag|F)?{BRACKETS}|‖.‖²|½|\d+|[^\W\dᵀᵢₖ]\*?[ᵢₖ]*)(ᵀ?)")
INDICES = {"i": range(N), "k": range(CLASSES)}
SUBSCRIPTS = str.maketrans("ᵢₖ", "ik")


def pieces(pattern, text):
    found = list(pattern.finditer(text))
    assert "".join(match[0] for match in found) == text, f"cannot read {text!r}"
    return [match.groups() for match in found]


def value(text, symbols):
    """Evaluate a sum of products. A vector is a column, and a symbol that holds text is defined by that text."""
    terms = [(-1 if sign == "−" else 1) * product(term.strip(), symbols) for sign, term in pieces(TERM, text.strip())]
    assert len({np.shape(term) for term in terms} - {()}) <= 1, f"the shapes in {text!r} differ"
    return sum(terms)


def product(text, symbols):
    if "∘" in text:
        return np.multiply(*(product(part, symbols) for part in text.split("∘")))
    scale, matrices = 1.0, []
    factors = pieces(FACTOR, text)
    for place, (divide, name, transpose) in enumerate(factors):
        if name == "1" and transpose:  # a vector of ones is as long as its neighbour needs
            found = np.ones((len(factor(factors[place + 1][1], symbols)), 1))
        elif name == "1" and matrices:
            found = np.ones((matrices[-1].shape[1], 1))
        elif name == "1" and place + 1 < len(factors) and factors[place + 1][2]:
            found = np.ones((N, 1))
        else:
            found = factor(name, symbols)
        if np.ndim(found):
            assert not divide, f"{text!r} divides by a matrix"
            matrices.append(found.T if transpose else found)
        else:
            scale *= 1 / found if divide else found
    result = scale * functools.reduce(np.matmul, matrices) if matrices else scale
    return np.asarray(result).item() if np.size(result) == 1 else result


def factor(text, symbols):
    if text == "½":
        return 0.5
    if text.isdigit():
        return int(text)
    if text.startswith("Σ"):
        body = text.lstrip("Σᵢₖ")
        indices = free_indices(text.removesuffix(body)) or free_indices(body)
        return sum(np.sum(product(body, at)) for at in each(indices, symbols))
    if text.startswith("‖"):
        return np.sum(factor(text[1], symbols) ** 2)
    if text.startswith("Diag("):
        return np.diag(value(text[5:-1], symbols).ravel())
    if text.startswith("F("):
        return factor("F", symbols)[tuple(int(factor(index, symbols)) for index in text[2:-1].split(", "))]
    if text.startswith("("):
        return value(text[1:-1], symbols)
    name = text.rstrip("ᵢₖ")
    found = symbols[text] if text in symbols else symbols[name]
    found = value(found, symbols) if isinstance(found, str) else found
    if text.endswith("ᵢₖ"):
        return found[symbols["i"], symbols["k"]]
    if text.endswith("ᵢ"):
        return found[symbols["i"]].item()
    return found[:, [symbols["k"]]] if text.endswith("ₖ") else found


def free_indices(text):
    return [index for index in INDICES if index in text.replace("Diag", "").translate(SUBSCRIPTS)]


def each(indices, symbols):
    for values in itertools.product(*(INDICES[index] for index in indices)):
        yield symbols | dict(zip(indices, values, strict=True))


def define(text, symbols):
    """Add a "where" clause to the symbols."""
    name, formula = text.split(" = ", 1)
    if name.endswith("ᵢₖ"):  # the entries are given as [a = b], which is 1 where that is true
        left, right = formula.strip("[]").split(" = ")
        entries = [value(left, at) == value(right, at) for at in each("ik", symbols)]
        symbols[name[0]] = np.reshape(entries, (N, CLASSES)).astype(float)
    else:
        symbols[name] = formula


def residuals(text, symbols):
    """Yield ("=", r) or ("≤", r) for each entry r that a relation, or a chain of them, compares with zero."""
    text, _, condition = text.partition(" for ")
    parts = re.split(" ([=≤≥]) ", text)
    for at in each(free_indices(text), symbols):
        if condition and len({value(side, at) for side in condition.split(" ≠ ")}) == 1:
            continue
        for lefts, relation, rights in zip(parts[:-2:2], parts[1::2], parts[2::2], strict=True):
            for left, right in itertools.product(*(re.split(r", (?![^(]*\))", side) for side in (lefts, rights))):
                difference = (
                    value(right, at) - value(left, at) if relation == "≥" else value(left, at) - value(right, at)
                )
                yield from (("=" if relation == "=" else "≤", entry) for entry in np.ravel(difference))


def symbols_for(y, variables):
    letters = {"w": "wW", "b": "b", "s": "s", "s_star": ["s*"], "rho": "ρ", "lam": "λΛ", "lam_star": ["λ*"]}
    letters["epsilon"] = "ε"
    symbols = {"X": POINTS.T, "K": POINTS @ POINTS.T, "I": np.eye(N), "n": N, "C": C, "ν": NU, "ε": EPSILON}
    if y is not None:
        symbols["y"] = y[:, None]
    for name, values in variables.items():
        symbols |= dict.fromkeys(letters[name], values[:, None] if np.ndim(values) == 1 else values)
    if np.shape(variables.get("s")) == (N * (CLASSES - 1),):  # one slack for each point and each rival class
        symbols["sᵢₖ"] = np.zeros((N, CLASSES))
        symbols["sᵢₖ"][np.arange(CLASSES) != y[:, None]] = variables["s"]
    return symbols


def at_random(statement, y):
    """Give the statement's variables random values, and return them as symbols, with the data."""
    rng = np.random.default_rng(1)
    for variable in statement.variables.values():
        variable.value = rng.normal(size=variable.shape)
    return symbols_for(y, {name: variable.value for name, variable in statement.variables.items()})


def assert_same_objective(sense, formula, problem, symbols):
    assert problem.objective.NAME.startswith(sense)
    assert value(formula, symbols) == pytest.approx(problem.objective.value, rel=1e-12), formula


def assert_same_constraints(formulas, constraints, symbols):
    """Compare the two as sets of residuals. An equality may be written either way round."""
    stated = []
    for constraint in constraints:
        entries = list(np.ravel(constraint.expr.value))
        if isinstance(constraint, cp.constraints.Equality):
            if len(entries) == CLASSES - 1:  # the multiclass balance omits the last class, which the others imply
                entries.append(-sum(entries))
            stated += [("=", abs(entry)) for entry in entries]
        else:
            stated += [("≤", entry) for entry in entries]
    printed = [pair for formula in formulas for pair in residuals(formula, symbols)]
    printed = [(kind, abs(entry) if kind == "=" else entry) for kind, entry in printed if entry]  # Λ∘Y has many 0 = 0
    for kind in "=≤":
        shown, given = (sorted(entry for relation, entry in pairs if relation == kind) for pairs in (printed, stated))
        assert shown == pytest.approx(given, abs=1e-12), formulas


def printed_lines(statement, symbols):
    """Return the sense, the objective and each named constraint. The "where" clauses go into `symbols`."""
    lines = {}
    for line in repr(statement).splitlines()[1:]:
        word, text, name = re.fullmatch(r" +(minimize|maximize|subject to|) *(.*?) *(?:\[(\w+)\])?", line).groups()
        lines[name or word], _, definition = text.partition(" where ")
        if definition:
            define(definition, symbols)
    sense = next(iter(lines))
    return sense, lines.pop(sense), lines


MODELS = {
    "soft margin": (svmqp.SVM, SIGNS, {"C": C}),
    "squared hinge": (svmqp.SquaredHingeSVM, SIGNS, {"C": C}),
    "nu": (svmqp.NuSVM, SIGNS, {"nu": NU}),
    "regression": (svmqp.EpsilonSVR, TARGETS, {"C": C, "epsilon": EPSILON}),
    "nu regression": (svmqp.NuSVR, TARGETS, {"C": C, "nu": NU}),
    "least squares": (svmqp.KernelLeastSquares, TARGETS, {"C": C}),
    "crammer-singer": (svmqp.MulticlassSVM, LABELS, {"C": C}),
    "one class": (svmqp.OneClassSVM, None, {"nu": NU}),
}
DOCUMENTED = list(MODELS)
MODELS["hard margin"] = (svmqp.SVM, SIGNS, {"C": np.inf})
MODELS["weston-watkins"] = (svmqp.MulticlassSVM, LABELS, {"C": C, "method": "weston-watkins"})
MODELS |= {
    f"{name}, no bias": (kind, y, settings | {"bias": False})
    for name, (kind, y, settings) in MODELS.items()
    if y is not None
}


def build(name):
    kind, y, settings = MODELS[name]
    return kind(POINTS, **settings) if y is None else kind(POINTS, y, **settings), y


@pytest.mark.parametrize("side", ["primal", "dual"])
@pytest.mark.parametrize("name", MODELS)
def test_each_printed_line_is_the_statement(name, side):
    model, y = build(name)
    statement = getattr(model, side)()
    symbols = at_random(statement, y)
    sense, objective, constraints = printed_lines(statement, symbols)
    assert_same_objective(sense, objective, statement.problem, symbols)
    assert set(constraints) == set(statement.constraints)
    assert len(constraints) == len(statement.problem.constraints)
    for label, formula in constraints.items():
        assert_same_constraints([formula], [statement.constraints[label]], symbols)


@pytest.mark.parametrize("side", ["primal", "dual"])
@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_class_docstring_is_the_statement(name, side):
    model, y = build(name)
    statement = getattr(model, side)()
    symbols = at_random(statement, y)
    printed_lines(statement, symbols)  # for the multiclass F, Y and α
    text = type(model).__doc__.replace("f_yᵢ(xᵢ)", "F(i, yᵢ)").replace("fₖ(xᵢ)", "F(i, k)")
    sense, objective, constraints = re.search(rf"{side} +(min|max) (.*?) +s\.t\. (.*)", text).groups()
    assert_same_objective(sense, objective, statement.problem, symbols)
    stated = list(statement.constraints.values())
    assert_same_constraints(constraints.split(",  "), stated, symbols)


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if name != "soft margin"])
def test_the_class_docstring_has_conditions_that_hold_at_the_optimum(name):
    model, y = build(name)
    report = model.cross_check()
    lam = report.dual.lam
    multipliers = {"lam": lam[:, 0], "lam_star": lam[:, 1]} if name.endswith("regression") else {"lam": lam}
    symbols = symbols_for(y, {"w": report.primal.w, "b": report.primal.b, "s": report.primal.slack} | multipliers)
    printed_lines(model.dual(), symbols)
    for condition in re.split(r",   (?:so |where )?", re.search(r"KKT +(.*)", type(model).__doc__)[1]):
        assert max(abs(entry) for _, entry in residuals(condition, symbols)) < 1e-8, condition


@pytest.mark.parametrize("side", ["primal", "dual"])
def test_the_module_docstring_is_the_statement(side):
    statement = getattr(svmqp.SVM(POINTS, SIGNS, C), side)()
    symbols = at_random(statement, SIGNS)
    block = getattr(svmqp, side).__doc__.split("\n\n")[1]
    objective, *constraints = re.sub(r"subject to|\[.\]", "", block).splitlines()
    assert_same_objective(*objective.split(maxsplit=1), statement.problem, symbols)
    assert_same_constraints([line.strip() for line in constraints], statement.problem.constraints, symbols)
