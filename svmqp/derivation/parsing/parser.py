"""Read a user's function as a symbolic program: call it on generic data, walk each tree, and name each block."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import combinations_with_replacement

import numpy as np

from svmqp.derivation.algebra.expressions import SCALAR, Expr, Factor, FactorKind, Shape, identity, product
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, fresh, unknowns
from svmqp.derivation.errors import NotDerivableError
from svmqp.derivation.parsing.block_qp import BlockQP, ColumnBlock
from svmqp.derivation.parsing.blocks import IRREGULAR, BlockKey, Layout
from svmqp.derivation.parsing.calling import BuiltProblem, build
from svmqp.derivation.parsing.inputs import LABELS, Data, InputTable, ProblemFunction
from svmqp.derivation.parsing.instances import generic
from svmqp.derivation.parsing.letters import Letter, Letters
from svmqp.derivation.parsing.recognition import Recognizer, holds
from svmqp.derivation.parsing.tree import ResidualRule, flatten
from svmqp.display.typesetting import Math, spell, words
from svmqp.errors import DataError

ATTEMPTS: tuple[ResidualRule, ...] = ("sums", "none", "shifts")


@dataclass(frozen=True)
class ParsedPrimal:
    """A function's symbolic ``program``, with the formula of each block, so that other data can confirm it."""

    function: ProblemFunction
    inputs: InputTable
    program: SymbolicQP
    layout: Layout
    formulas: dict[BlockKey, Expr]
    residuals: ResidualRule
    letters: tuple[Letter, ...]

    def confirm(self, inputs: InputTable) -> None:
        """Check that the problem is still convex, and has the same formulas, when the inputs take other values."""
        self.constants(next(generic(inputs)))

    def constants(self, data: Data) -> Data:
        """The values of the letters on some data, on which the problem must be convex and have the same formulas."""
        qp = flatten(build(self.function, data).problem, self.residuals)
        qp.require_convex()
        blocks = self.layout.cut(qp, data)
        constants: Data = {letter.factor.name: letter.value(blocks[letter.key]) for letter in self.letters}
        symbols = self.inputs.symbols(data) | self.layout.fixed_sizes | constants
        if not all(holds(formula, blocks[key], symbols) for key, formula in self.formulas.items()):
            raise NotDerivableError(IRREGULAR)
        return constants


def parse_primal(
    function: ProblemFunction, inputs: InputTable, declared: Mapping[str, object], lettered: bool = False
) -> ParsedPrimal:
    """Read a primal. Unless it is declared, y holds real targets if it never multiplies a variable's coefficients.

    If ``lettered``, a length may be a fixed number, and a constant with no formula gets a letter.
    """
    parsed = _parse(function, inputs, FactorKind.VARIABLE, lettered)
    if "y" in declared or inputs.get("y") != LABELS:
        return parsed
    varying = [c.surplus - c.surplus.constant() for c in parsed.program.constraints]
    varying.append(parsed.program.objective.of_degree(2))
    if any(LABELS.factor in expression.factors() for expression in varying):
        return parsed
    try:
        return _parse(function, inputs.with_targets(), FactorKind.VARIABLE, lettered)
    except (NotDerivableError, DataError):
        return parsed


def parse_dual(function: ProblemFunction, inputs: InputTable) -> SymbolicQP:
    """Read a claimed dual, convex or not, with its squares multiplied out."""
    parsed = _parse(function, inputs, FactorKind.MULTIPLIER)
    program, layout = parsed.program, parsed.layout
    residuals = [
        u for u, (column, _) in zip(program.unknowns, layout.columns, strict=True) if column.role == "residual"
    ]
    definitions = [c for c in program.constraints if c.equality and set(unknowns(c.right)) & set(residuals)]
    values = {unknowns(c.right)[0]: c.left for c in definitions}
    constraints = tuple(c for c in program.constraints if c not in definitions)
    program = replace(program, unknowns=tuple(u for u in program.unknowns if u not in values), constraints=constraints)
    return program.map(lambda expression: expression.substitute(values))


def _parse(function: ProblemFunction, inputs: InputTable, kind: FactorKind, lettered: bool = False) -> ParsedPrimal:
    """Try each way of cutting the problem into blocks, until every block has a formula that holds on all instances."""
    instances = list(generic(inputs))
    first = build(function, instances[0])
    for variable in first.problem.variables():
        if sum(size > 1 for size in variable.shape) > 1:
            name = first.name(variable) or variable.name()
            raise NotDerivableError(f"The variable {name} is a matrix. derive handles vectors and scalars.")
    flatten(first.problem)  # so that an unsupported atom is refused before more problems are built
    problems = [first.problem, *(build(function, data).problem for data in instances[1:])]
    sizes = inputs.sizes_in(function)
    refusals = []
    tried = set()
    for residuals in ATTEMPTS:
        if (width := len(flatten(first.problem, residuals).H)) in tried:
            continue
        tried.add(width)
        qps = [flatten(problem, residuals) for problem in problems]
        if kind == FactorKind.VARIABLE:
            for qp in qps:
                qp.require_convex()
        for layout in Layout.candidates(qps[0], {size: instances[0][size] for size in sizes}, qps if lettered else ()):
            variables = _variables(first, layout, kind, [*inputs, *inputs.sizes])
            symbols = [inputs.symbols(data) | layout.fixed_sizes for data in instances]
            recognizer = Recognizer(inputs.asked_by(function), sizes, symbols)
            taken = [*inputs, *inputs.sizes, *(variable.name for variable in variables)]
            letters = Letters(function, taken) if lettered else None
            try:
                program, formulas = _program(layout, variables, qps, instances, recognizer, letters)
            except NotDerivableError as refusal:
                refusals.append(refusal)
            else:
                return ParsedPrimal(
                    function, inputs, program, layout, formulas, residuals, tuple(letters.given if letters else ())
                )
    raise refusals[0]


def _program(
    layout: Layout,
    variables: list[Factor],
    qps: list[BlockQP],
    instances: list[Data],
    recognizer: Recognizer,
    letters: Letters | None,
) -> tuple[SymbolicQP, dict[BlockKey, Expr]]:
    samples = [layout.cut(qp, data) for qp, data in zip(qps, instances, strict=True)]
    columns = [identity("1"), *(product([variable]) for variable in variables)]
    formulas: dict[BlockKey, Expr] = {}

    def formula(key: BlockKey, shape: Shape, place: Math, involved: Sequence[int]) -> Expr:
        blocks = [sample[key] for sample in samples]
        found = recognizer.formula(shape, blocks)
        if found is None:
            names = words(" and ").join(spell(variables[j - 1].name) for j in dict.fromkeys(involved) if j)
            meaning = (words("coefficient of ") + names if names else words("constant term")) + words(" in ") + place
            if not all(np.isfinite(block).all() for block in blocks):
                raise NotDerivableError(f"The {meaning.text} is not finite on some data.")
            if letters is None:
                raise NotDerivableError(
                    f"The {meaning.text} is not a short sum of products of the function's arguments."
                )
            found = letters.formula(key, shape, blocks, meaning)
        formulas[key] = found
        return found

    objective = Expr(SCALAR)
    pairs = combinations_with_replacement(range(len(columns)), 2)
    for i, j in sorted(pairs, key=lambda pair: (pair[1] == 0, pair[1], -pair[0])):
        u, v = columns[i], columns[j]
        block = formula(("objective", i, j), (u.shape[0], v.shape[0]), words("the objective"), [i, j])
        objective = objective + u.T * block * v * Fraction(1 if i == j else 2)

    constraints = []
    for i, (row, size) in enumerate(layout.rows):
        small, large = Expr((size, "1")), Expr((size, "1"))
        place = words("the constraint ") + words(row.label) if row.label else words("a constraint or a loss")
        for j, v in enumerate(columns):
            small = small + formula(("small", i, j), (size, v.shape[0]), place, [j]) * v
            large = large + formula(("large", i, j), (size, v.shape[0]), place, [j]) * v
        ranks = [min(map(variables.index, unknowns(side)), default=len(variables)) for side in (small, large)]
        if ranks[0] <= ranks[1]:  # the side with the earliest variable goes on the left
            constraints.append(Constraint(small, "=" if row.equality else "≤", large, row.label))
        else:
            constraints.append(Constraint(large, "=" if row.equality else "≥", small, row.label))
    return SymbolicQP(False, tuple(variables), objective, tuple(constraints)).opposed(layout.maximize), formulas


def _variables(built: BuiltProblem, layout: Layout, kind: FactorKind, taken: list[str]) -> list[Factor]:
    """A symbol for each block of columns, under the user's own name where there is one."""
    columns = [column for column, _ in layout.columns]
    given = [built.name(column.variable) if column.variable is not None else None for column in columns]
    variables = []
    for index, (column, size) in enumerate(layout.columns):
        wish = given[index] or fresh(_usual_names(column, size, kind), [*taken, *filter(None, given)])
        if columns.count(column) > 1:  # one variable was cut into several blocks, which are numbered
            wish += str(columns[: index + 1].count(column))
        name = fresh([wish], taken)
        taken = [*taken, name]
        variables.append(Factor(kind, name, size, "1"))
    return variables


def _usual_names(column: ColumnBlock, size: str, kind: FactorKind) -> list[str]:
    if column.role == "residual":
        return ["e", "r"]
    if column.role == "maximum":
        return ["s", "t", "u"] if size == "n" else ["t", "u"]
    if kind == FactorKind.MULTIPLIER:
        return ["lam", "mu", "nu"]
    return {"1": ["b", "rho"], "n": ["s", "xi", "t"]}.get(size, ["w", "v"])
