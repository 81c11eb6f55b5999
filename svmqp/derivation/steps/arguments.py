"""Make each argument of an atom a variable of its own, so that the Lagrangian can be minimized over it by itself.

f(Xᵀw) becomes f(u) with the constraint u = Xᵀw. See Boyd and Vandenberghe, Convex Optimization (2004), section 5.7.1.
"""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from svmqp.derivation.algebra.expressions import Expr, product
from svmqp.derivation.algebra.factors import Factor, FactorKind
from svmqp.derivation.algebra.symbolic_qp import Constraint, SymbolicQP, new_letter, unknowns


def with_own_arguments(primal: SymbolicQP, taken: Collection[str]) -> SymbolicQP:
    """A variable that is the argument of one atom, and is otherwise only linear, needs no new one."""
    busy = set(unknowns(primal.objective.of_degree(2)))
    shared: list[tuple[Factor, int]] = []
    for atom in primal.atoms:
        for position, argument in enumerate(atom.arguments):
            inside = unknowns(argument)
            if len(inside) == 1 and argument == product(inside) and inside[0] not in busy:
                busy.add(inside[0])
            else:
                shared.append((atom, position))
    letter = new_letter(["u", "v", "z", "r"], taken)
    arguments = {atom: list(atom.arguments) for atom in primal.atoms}
    variables, definitions = [], []
    for number, (atom, position) in enumerate(shared, 1):
        argument = atom.arguments[position]
        variables.append(
            Factor(FactorKind.VARIABLE, f"{letter}{number}" if len(shared) > 1 else letter, *argument.shape)
        )
        arguments[atom][position] = product(variables[-1:])
        definitions.append(Constraint(product(variables[-1:]), "=", argument))
    values: dict[Factor, Expr] = {
        atom: product([atom._replace(arguments=tuple(new))]) for atom, new in arguments.items()
    }
    after = primal.map(lambda expression: expression.substitute(values))
    return replace(after, unknowns=(*after.unknowns, *variables), constraints=(*after.constraints, *definitions))
