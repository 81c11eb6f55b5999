"""What each picture shows, read back from its artists and compared with the mathematics."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy.optimize import linprog

import svmqp
from svmqp import kernels, plot
from svmqp.plot.geometry import reduced_hull
from svmqp.reading import builtin

Y = np.repeat([-1, 1], 15)
X = np.random.default_rng(2).normal(size=(30, 2)) + np.outer(Y > 0, [2.2, 1.8])
LINE = np.linspace(0, 6, 30)
WAVE = np.sin(LINE) + 0.2 * np.random.default_rng(0).normal(size=30)
WEIGHTS = np.arange(30) % 3
XOR = builtin("xor")
IRIS = builtin("iris")


def solve(problem):
    return problem.dual().solve()


def axes(count=1):
    return Figure(layout="constrained").subplots(1, count)


def words(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def drawn(ax, gid):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_gid() == gid])


def marks(ax):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_linestyle() == "None"])


def segments(ax, gid):
    return np.array(next(item for item in ax.collections if item.get_gid() == gid).get_segments())


def contours(ax):
    sets = [item for item in ax.collections if isinstance(item, ContourSet) and not item.filled]
    return [pair for item in sets for pair in zip(item.levels, (p.vertices for p in item.get_paths()), strict=True)]


def distance_to(curve, points):
    start, step = curve[:-1], np.diff(curve, axis=0)
    along = np.clip(np.einsum("psk,sk->ps", points[:, None] - start, step) / (step**2).sum(axis=1), 0, 1)
    return np.linalg.norm(points[:, None] - start - along[..., None] * step, axis=2).min(axis=1)


@pytest.mark.parametrize("kernel", [kernels.Linear(), kernels.RBF(0.5), kernels.Polynomial(2)], ids=repr)
@pytest.mark.parametrize("store", [np.array, sp.csr_array])
def test_the_lines_are_the_levels_of_the_score(kernel, store):
    d = solve(svmqp.SVM(store(X), Y, kernel=kernel))
    lines = contours(plot.boundary(d, axes()))
    assert sorted(level for level, _ in lines) == [-1, 0, 1]
    for level, vertices in lines:
        assert d.decision_function(vertices) == pytest.approx(level, abs=5e-3)


def test_points_are_marked_by_role():
    d = solve(svmqp.SVM(X, Y, sample_weight=WEIGHTS))
    ax = plot.boundary(d, axes())
    assert len(d.free) and len(d.bounded)
    assert np.array_equal(drawn(ax, "on the margin"), X[d.free])
    assert np.array_equal(drawn(ax, "λ = C"), X[d.bounded])
    assert np.array_equal(drawn(ax, "zero weight"), X[WEIGHTS == 0])
    assert len(marks(ax)) == len(X)


def test_an_uncertified_answer_does_not_claim_that_points_are_on_the_margin():
    guess = svmqp.SVM(X, Y).certify(np.full(30, 0.5)).dual
    assert "0 < λ < C (30)" in words(plot.boundary(guess, axes()))


@pytest.mark.parametrize("problem", [svmqp.SVM, svmqp.NuSVM, svmqp.SquaredHingeSVM])
def test_slack_segments_end_on_their_own_margin(problem):
    d = solve(problem(X, Y))
    ends = segments(plot.boundary(d, axes()), "slack")
    short = d.slack > 1e-6
    assert np.array_equal(ends[:, 0], X[short])
    assert d.decision_function(ends[:, 1]) == pytest.approx(Y[short] * getattr(d, "rho", 1))


def test_a_bias_interval_is_the_band_that_the_boundary_sweeps():
    d = solve(svmqp.SVM(X, Y, C=0.01))
    ax = plot.boundary(d, axes())
    band = [item for item in ax.collections if isinstance(item, ContourSet) and item.filled][-1]
    biases = -band.get_paths()[0].vertices @ d.w
    assert (biases.min(), biases.max()) == pytest.approx(d.bias_interval)
    assert "f = 0 for other optimal b" in words(ax)


def test_the_hard_margin_has_no_slack():
    ax = plot.boundary(solve(svmqp.SVM(X + Y[:, None], Y, C=np.inf)), axes())
    assert "margins f = ±1" in words(ax)
    assert "slack" not in words(ax)


@pytest.mark.parametrize(
    "problem",
    [svmqp.SVM(XOR.X, XOR.y), svmqp.NuSVM(XOR.X * 0.1 + 0.7, XOR.y), svmqp.SVM(np.full((5, 2), 3.0), [0, 0, 1, 1, 1])],
    ids=["xor", "nu", "one place"],
)
def test_no_boundary_is_traced_through_rounding_error_when_w_is_zero(problem):
    d = solve(problem)
    ax = plot.boundary(d, axes())
    assert contours(ax) == []
    assert "w = 0: the score is constant" in words(ax)
    assert plot.margins(d, axes()).patches[-1].get_data().values.sum() == len(d.lam)
    assert "w = 0: the score is constant" in words(plot.feature_space(d, axes(2))[1])


@pytest.mark.parametrize("constant", [0.0, 1e9])
def test_a_constant_feature_still_gets_a_window(constant):
    ax = plot.boundary(solve(svmqp.SVM(np.column_stack([X[:, 0], np.full(30, constant)]), Y)), axes())
    assert ax.get_ylim()[0] < constant < ax.get_ylim()[1]
    assert len(contours(ax)) == 3


def test_a_histogram_kernel_is_scored_only_where_it_is_defined():
    lines = contours(plot.boundary(solve(svmqp.SVM(X - X.min(axis=0), Y, kernel=kernels.ChiSquare())), axes()))
    assert min(vertices.min() for _, vertices in lines) >= 0


def test_multiclass_boundaries_lie_where_the_best_two_scores_tie():
    d = solve(svmqp.MulticlassSVM(IRIS.X[:, 2:], IRIS.y))
    ax = plot.boundary(d, axes())
    assert words(ax)[:3] == ["setosa", "versicolor", "virginica"]
    assert len(contours(ax)) == 6
    for level, vertices in contours(ax):
        best = np.sort(d.decision_function(vertices), axis=1)
        assert best[:, -1] - best[:, -2] == pytest.approx(level, abs=0.05)


def test_the_one_class_region_ends_where_the_score_is_zero():
    d = solve(svmqp.OneClassSVM(X, nu=0.2, kernel=kernels.RBF(0.3)))
    [(_, vertices)] = contours(plot.boundary(d, axes()))
    assert d.decision_function(vertices) == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    "problem",
    [svmqp.SVM(X, Y, sample_weight=WEIGHTS), svmqp.SVM(X**3, Y, C=100), svmqp.MulticlassSVM(IRIS.X, IRIS.y)],
    ids=["weighted", "long tail", "multiclass"],
)
def test_the_histogram_counts_each_margin_once_and_on_the_right_side(problem):
    d = solve(problem)
    margins = d.table().query("role != 'zero weight'").margin
    ax = plot.margins(d, axes())
    counts, edges, _ = ax.patches[-1].get_data()
    assert counts.sum() == len(margins)
    assert counts[edges[1:] <= 1].sum() == np.sum(margins < 1 - 1e-6)
    assert f"boundary: {np.sum(margins < 0)} misclassified" in words(ax)


def test_a_regression_shows_its_residuals():
    d = solve(svmqp.EpsilonSVR(LINE, WAVE, epsilon=0.3))
    assert f"±ε: {np.sum(d.slack > 1e-6)} outside the tube" in words(plot.margins(d, axes()))


@pytest.mark.parametrize(
    "problem",
    [
        svmqp.SVM(X, Y),
        svmqp.SVM(X, Y, C=0.1, sample_weight=WEIGHTS),
        svmqp.SVM(X + Y[:, None], Y, C=np.inf),
        svmqp.SVM(X + Y[:, None], Y, C=1e4),
        svmqp.SquaredHingeSVM(X, Y, C=2, sample_weight=WEIGHTS),
        svmqp.NuSVM(X, Y, nu=0.35, sample_weight=WEIGHTS),
        svmqp.OneClassSVM(X, nu=0.3, kernel=kernels.RBF(0.3)),
        svmqp.EpsilonSVR(LINE, WAVE, kernel=kernels.RBF(1.0)),
        svmqp.KernelLeastSquares(LINE, WAVE, C=3),
        svmqp.MulticlassSVM(IRIS.X, IRIS.y),
        svmqp.MulticlassSVM(IRIS.X, IRIS.y, C=0.01, method="weston-watkins"),
    ],
    ids=repr,
)
def test_an_optimum_lies_on_the_curve_of_complementary_slackness(problem):
    ax = plot.slackness(solve(problem), axes())
    assert distance_to(drawn(ax, "allowed"), marks(ax)).max() < 1e-6


def test_a_wrong_answer_lies_off_that_curve():
    ax = plot.slackness(svmqp.SVM(X, Y).certify(np.full(30, 0.5)).dual, axes())
    assert distance_to(drawn(ax, "allowed"), marks(ax)).max() > 0.4


@pytest.mark.parametrize("copies", [1, 3])
def test_the_chain_of_terms_runs_from_the_origin_to_w(copies):
    p = svmqp.SVM(np.vstack([X + 0.1 * i for i in range(copies)]), np.tile(Y, copies), C=0.003).primal().solve()
    chain = drawn(plot.weight_vector(p, axes()), "terms")
    assert len(chain) == len(p.support) + 2
    assert chain[0] == pytest.approx(0)
    assert chain[-1] == pytest.approx(p.w)


@pytest.mark.parametrize("shift", [(1e3, 2e3), (0, 1e6)])
def test_far_from_the_origin_the_chain_stays_the_size_of_w(shift):
    d = solve(svmqp.SVM(X + shift, Y))
    ax = plot.weight_vector(d, axes())
    chain = drawn(ax, "terms")
    assert chain[-1] == pytest.approx(solve(svmqp.SVM(X, Y)).w, rel=1e-6)
    assert np.abs(chain).max() < 3 * np.linalg.norm(d.w)
    assert "λᵢyᵢ(xᵢ − c) of class 1" in words(ax)


def test_the_points_are_not_centred_where_that_would_change_the_sum():
    d = solve(svmqp.SVM(X + 30, Y, bias=False))
    ax = plot.weight_vector(d, axes())
    assert drawn(ax, "terms")[-1] == pytest.approx(d.w)
    assert "λᵢyᵢxᵢ of class 1" in words(ax)


def test_one_feature_and_an_exact_solution():
    """By hand, f(x) = (2x² − 16x + 27)/3."""
    svm = svmqp.SVM([1, 2, 4, 5, 6], [1, 1, -1, -1, 1], C=100, kernel=kernels.Polynomial(degree=2))
    ax = plot.boundary(svm.exact(), axes())
    x, f = drawn(ax, "score").T
    assert f == pytest.approx((2 * x**2 - 16 * x + 27) / 3)
    assert sorted(map(tuple, drawn(ax, "on the margin"))) == [(2, 1), (5, -1), (6, 1)]
    crossings = np.unique(dict(contours(ax))[0.0][:, 0].round(3))
    assert crossings == pytest.approx([4 - np.sqrt(2.5), 4 + np.sqrt(2.5)], abs=1e-3)


@pytest.mark.parametrize("problem", [svmqp.SVM, svmqp.NuSVM, svmqp.SquaredHingeSVM, svmqp.OneClassSVM])
def test_with_one_feature_a_slack_is_the_height_from_the_curve_to_its_point(problem):
    d = solve(problem(X[:, 0], kernel=kernels.RBF(0.3)) if problem is svmqp.OneClassSVM else problem(X[:, 0], Y))
    ends = segments(plot.boundary(d, axes()), "slack")
    assert ends[:, 0, 1] == pytest.approx(d.decision_function(ends[:, 0, 0]))
    assert np.abs(ends[:, 1, 1] - ends[:, 0, 1]) == pytest.approx(d.slack[d.slack > 1e-7])


def test_with_one_feature_many_classes_get_a_row_each():
    petals = IRIS.X[::5, 2:3]
    for model in solve(svmqp.MulticlassSVM(petals, IRIS.y[::5])), svmqp.estimators.SVC().fit(petals, IRIS.y[::5]):
        ax = plot.boundary(model, axes(), name_rows=True)
        rows = np.array([label.get_text() for label in ax.get_yticklabels()])
        shown = [(x, rows[int(row)]) for x, row in marks(ax)]
        assert sorted(shown) == sorted(zip(petals[:, 0], IRIS.y[::5], strict=True))


@pytest.mark.parametrize("C", [0.01, 1])
def test_an_exact_solution_is_drawn_as_its_float_is(C):
    svm = svmqp.SVM(X.round(1), Y, C=C, sample_weight=WEIGHTS / 10)
    exact, d = svm.exact(), solve(svm)
    for picture in plot.boundary, plot.slackness, plot.margins, plot.weight_vector, plot.hulls:
        assert words(picture(exact, axes())) == words(picture(d, axes()))


@pytest.mark.parametrize(
    ("fit", "name"),
    [
        (lambda y: solve(svmqp.EpsilonSVR(LINE, y)), "price"),
        (lambda y: solve(svmqp.NuSVR(LINE, y.to_frame())), "price"),
        (lambda y: solve(svmqp.KernelLeastSquares(LINE, y)), "price"),
        (lambda y: svmqp.estimators.NuSVR().fit(LINE[:, None], y), "price"),
        (lambda y: solve(svmqp.EpsilonSVR(LINE, y.rename(0))), "target"),
    ],
)
def test_the_tube_names_its_target(fit, name):
    assert plot.tube(fit(pd.Series(WAVE, name="price")), axes()).get_ylabel() == name


def outlines(ax, gid):
    return [patch.get_xy() for patch in ax.patches if patch.get_gid() == gid]


def test_the_hulls_of_five_points_by_hand():
    """The nearest point to (1, 2) on the edge from (3, 0) to (4, 3) is 0.4 of the way along."""
    svm = svmqp.SVM([[0, 0], [1, 2], [3, 0], [4, 3], [-1, 2]], [-1, -1, 1, 1, -1], C=np.inf)
    ax = plot.hulls(svm.exact(), axes())
    assert drawn(ax, "averages") == pytest.approx(np.array([[1, 2], [3.4, 1.2]]))
    assert {tuple(corner) for corner in outlines(ax, "hull")[0].round(9)} == {(0, 0), (1, 2), (-1, 2)}
    assert [text.get_text() for text in ax.texts] == ["1", "0.6", "0.4"]
    assert not outlines(ax, "whole hull")


@pytest.mark.parametrize(
    "problem",
    [
        svmqp.SVM(X, Y, C=0.3),
        svmqp.SVM(sp.csr_array(X), Y, C=0.3, sample_weight=WEIGHTS),
        svmqp.NuSVM(X, Y, nu=0.6),
        svmqp.SVM(X, Y, kernel=kernels.RBF(0.5)),
        svmqp.SVM(np.column_stack([X, LINE**2 / 20]), Y, C=0.1),
    ],
    ids=["linear", "weighted", "nu", "rbf", "three features"],
)
def test_the_averages_are_the_nearest_points_of_the_hulls_as_drawn(problem):
    d = solve(problem)
    ax = plot.hulls(d, axes())
    (first, second), averages = outlines(ax, "hull"), drawn(ax, "averages")
    nearest = min(distance_to(first, second).min(), distance_to(second, first).min())
    assert np.linalg.norm(averages[1] - averages[0]) == pytest.approx(2 * np.linalg.norm(d.w) / d.lam.sum())
    assert np.linalg.norm(averages[1] - averages[0]) == pytest.approx(nearest, abs=2e-3)
    assert max(distance_to(first, averages[:1]), distance_to(second, averages[1:])) < 1e-3
    assert np.diff(drawn(ax, "boundary"), axis=0) @ (averages[1] - averages[0]) == pytest.approx(0, abs=1e-9)


def test_a_reduced_hull_reaches_as_far_as_a_linear_program_does():
    caps = np.random.default_rng(1).uniform(0.02, 0.2, size=30)
    corners = reduced_hull(X, caps)
    for angle in np.linspace(0, 6, 25):
        direction = [np.cos(angle), np.sin(angle)]
        best = linprog(-X @ direction, A_eq=np.ones((1, 30)), b_eq=[1], bounds=[(0, cap) for cap in caps])
        assert (corners @ direction).max() == pytest.approx(-best.fun, abs=1e-3)


def test_hulls_that_meet_and_averages_that_are_not_optimal_are_called_so():
    crossed = svmqp.SVM([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1])
    assert "w = 0: the hulls meet" in words(plot.hulls(solve(crossed), axes()))
    guess = svmqp.SVM(X, Y).certify(np.full(30, 0.5)).dual
    assert not any("nearest" in entry for entry in words(plot.hulls(guess, axes())))


def test_a_feature_space_of_two_dimensions_is_drawn_as_it_is():
    d = solve(svmqp.SVM(X, Y, kernel=kernels.FeatureMap(lambda Z: Z**2)))
    left, right = plot.feature_space(d, axes(2))
    assert marks(right) == pytest.approx(marks(left) ** 2)


@pytest.mark.parametrize("kernel", [kernels.RBF(0.5), kernels.FeatureMap(lambda Z: Z[:, :1])], ids=["rbf", "1-d"])
def test_a_projected_feature_space_keeps_the_scores(kernel):
    d = solve(svmqp.SVM(X, Y, kernel=kernel, sample_weight=WEIGHTS))
    heights = marks(plot.feature_space(d, axes(2))[1])[:, 1]
    assert np.sort(heights) * np.linalg.norm(d.w) + d.b == pytest.approx(np.sort(d.decision_function(X[WEIGHTS > 0])))


def test_the_gram_matrix_is_sorted_by_class_and_its_rank_is_counted():
    labels = np.arange(30) % 2
    left, right = plot.gram(kernels.Polynomial(2), X, axes(2), y=labels)
    ordered = np.vstack([X[::2], X[1::2]])
    assert np.allclose(left.images[0].get_array(), (1 + ordered @ ordered.T) ** 2)
    assert words(right) == ["positive (6)", "zero, to rounding (24)"]


def test_negative_eigenvalues_and_asymmetry_are_named():
    right = plot.gram([[1, 3], [1, 1]], ax=axes(2))[1]
    assert drawn(right, "negative") == pytest.approx(np.array([[2, 1]]))
    assert "not symmetric" in words(right)[-1]


def test_a_gram_matrix_keeps_the_row_index():
    frame = pd.DataFrame(X[:3], index=["a", "_b", "c"])
    left = plot.gram(kernels.Linear(), frame, axes(2))[0]
    assert [text.get_text() for text in left.get_yticklabels()] == ["a", "_b", "c"]


def test_the_path_shows_each_multiplier_and_the_bias_interval():
    path = svmqp.SVM(X, Y).path(0.01, 10)
    left, right = plot.path(path, axes(2))
    curves = np.array([curve for item in left.collections for curve in item.get_segments()])
    start, end = solve(svmqp.SVM(X, Y, C=0.01)), solve(svmqp.SVM(X, Y, C=10))
    assert np.isin(path.breakpoints, curves[0, :, 0]).all()
    assert 10 * curves[:, -1, 1] == pytest.approx(end.lam[start.support], abs=1e-6)
    band = next(item for item in right.collections if item.get_gid() == "interval").get_paths()[0].vertices
    first = band[band[:, 0] == band[:, 0].min(), 1]
    assert (first.min(), first.max()) == pytest.approx(start.bias_interval)


def test_slacks_run_from_the_tube_to_the_targets():
    d = solve(svmqp.EpsilonSVR(LINE, WAVE, epsilon=0.15, kernel=kernels.RBF(0.5)))
    ax = plot.tube(d, axes())
    fit, ends = drawn(ax, "fit"), segments(ax, "slack")
    assert fit[:, 1] == pytest.approx(d.predict(fit[:, :1]))
    assert np.abs(ends[:, 1, 1] - ends[:, 0, 1]) == pytest.approx(d.slack[d.slack > 1e-6])
    assert "tube f ± 0.15" in words(ax)


def test_fifty_thousand_points_are_all_drawn_into_a_small_vector_file(tmp_path):
    y = np.tile([-1, 1], 25_000)
    d = svmqp.SVM(np.random.default_rng(0).normal(size=(50_000, 2)) + y[:, None], y).solve()
    left, right = axes(2)
    assert len(marks(plot.boundary(d, left))) == 50_000
    assert plot.margins(d, right).patches[-1].get_data().values.sum() == 50_000
    left.figure.savefig(tmp_path / "large.svg")
    assert (tmp_path / "large.svg").stat().st_size < 1_000_000
