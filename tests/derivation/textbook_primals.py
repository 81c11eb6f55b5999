"""The primals of the SVM family, each with the parameters that it needs."""

import cvxpy as cp
import numpy as np


def soft_margin(X, y, C, n, d):
    w, b, s = cp.Variable(d), cp.Variable(), cp.Variable(n)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(s)), [cp.multiply(y, X @ w + b) >= 1 - s, s >= 0])


def hinge(X, y, C):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))


def hard_margin(X, y, d):
    w, b = cp.Variable(d), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(y, X @ w + b) >= 1])


def no_bias(X, y, C, d):
    w = cp.Variable(d)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w)))))


def penalized_bias(X, y, C, d):
    w, b = cp.Variable(d), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))
    return cp.Problem(cp.Minimize((cp.sum_squares(w) + b**2) / 2 + C * loss))


def weighted(X, y, C, c, d):
    w, b = cp.Variable(d), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * c @ cp.pos(1 - cp.multiply(y, X @ w + b))))


def squared_slacks(X, y, C, n, d):
    w, b, s = cp.Variable(d), cp.Variable(), cp.Variable(n)
    value = cp.sum_squares(w) / 2 + C / 2 * cp.sum_squares(s)
    return cp.Problem(cp.Minimize(value), [cp.multiply(y, X @ w + b) >= 1 - s, s >= 0])


def nu_svm(X, y, nu, n, d):
    w, b, s, rho = cp.Variable(d), cp.Variable(), cp.Variable(n), cp.Variable()
    value = cp.sum_squares(w) / 2 - nu * rho + cp.sum(s) / n
    return cp.Problem(cp.Minimize(value), [cp.multiply(y, X @ w + b) >= rho - s, s >= 0, rho >= 0])


def svr(X, y, C, epsilon, n, d):
    w, b, xi, xi_star = cp.Variable(d), cp.Variable(), cp.Variable(n), cp.Variable(n)
    tube = [y - X @ w - b <= epsilon + xi, X @ w + b - y <= epsilon + xi_star]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(xi + xi_star)), [*tube, xi >= 0, xi_star >= 0])


def one_class(X, nu, n, d):
    w, rho, s = cp.Variable(d), cp.Variable(), cp.Variable(n)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + cp.sum(s) / (nu * n) - rho), [X @ w >= rho - s, s >= 0])


def least_squares(X, y, C, d):
    w, b = cp.Variable(d), cp.Variable()
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C / 2 * cp.sum_squares(y - X @ w - b)))


def pinball(X, y, C, tau, d):
    w, b = cp.Variable(d), cp.Variable()
    u = 1 - cp.multiply(y, X @ w + b)
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(cp.maximum(u, -tau * u))))


def svm_plus(X, X_star, y, C, gamma):
    w, b, w_star, b_star = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(X_star.shape[1]), cp.Variable()
    slack = X_star @ w_star + b_star
    value = cp.sum_squares(w) / 2 + gamma / 2 * cp.sum_squares(w_star) + C * cp.sum(slack)
    return cp.Problem(cp.Minimize(value), [cp.multiply(y, X @ w + b) >= 1 - slack, slack >= 0])


def fair(X, y, C, z, n, d):
    w, b, s = cp.Variable(d), cp.Variable(), cp.Variable(n)
    constraints = [cp.multiply(y, X @ w + b) >= 1 - s, s >= 0, (z - np.mean(z)) @ X @ w == 0]
    return cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(s)), constraints)


def representer(K, y, C, n):
    beta, b = cp.Variable(n), cp.Variable()
    loss = cp.sum(cp.pos(1 - cp.multiply(y, K @ beta + b)))
    return cp.Problem(cp.Minimize(cp.quad_form(beta, cp.psd_wrap(K)) / 2 + C * loss))


def l1_norm(X, y, C, d):
    w, b = cp.Variable(d), cp.Variable()
    return cp.Problem(cp.Minimize(cp.norm1(w) + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))


def unsquared_norm(X, y, C, d):
    w, b = cp.Variable(d), cp.Variable()
    return cp.Problem(cp.Minimize(cp.norm(w) + C * cp.sum(cp.pos(1 - cp.multiply(y, X @ w + b)))))


PARAMS = {
    weighted: {"c": (0.5, 2, "n")},
    nu_svm: {"nu": (0.05, 0.9)},
    svr: {"epsilon": (0, 1)},
    one_class: {"nu": (0, 1)},
    pinball: {"tau": (0, 1)},
    svm_plus: {"gamma": (0.1, 10)},
    fair: {"z": ({0, 1}, "n")},
}
