"""Turn a user's own primal into a formulation.

`formulation` and `model` are what the user holds. `recipe` keeps the functions and their derivation, and `posing`
joins them to data. `primal_side` and `dual_side` solve one statement each, `recovery` leads from the dual's answer back
to w, and `box` is the route that scales. Every certificate rests on the user's own problem, as CVXPY compiles it,
and never on the derivation.
"""
