import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from wellposed.landscapes import graph
from wellposed.landscapes.graph import infer_radius, merge_tree
from wellposed.problems import landscapes

# Minima at x = 1, 3, 5, 7 and passes at 2, 4, 6.
KNOTS = [5, 1, 3, 0, 4, 2, 2.5, 1.5, 5]


def infer_minima(X, f):
    return graph.infer_minima(graph.NeighbourGraph(X, f, 0))


def zigzag():
    x = np.linspace(0, 8, 801)
    return x[:, None], np.interp(x, range(9), KNOTS)


def table(problem, n, seed=0):
    return problem().held_out(n, seed=seed)


def test_minima_come_lowest_first():
    X, f = zigzag()
    assert X[infer_minima(X, f), 0] == pytest.approx([3, 1, 7, 5])


def test_merge_tree_of_a_curve():
    X, f = zigzag()
    tree = merge_tree(X, f, [100, 300, 500, 700])
    assert tree.order.tolist() in ([0, 1, 2, 3], [3, 2, 1, 0])
    assert sorted(X[tree.pass_rows, 0]) == pytest.approx([2, 4, 6], abs=0.07)  # one edge
    assert tree.heights[[0, 0, 1, 2], [1, 3, 2, 3]] == pytest.approx([3, 4, 4, 2.5], abs=0.15)
    assert tree.basin[[0, 150, 250, 450, 800]].tolist() == [0, 0, 1, 2, 3]


def test_basins_of_minima_left_out_join_the_neighbour_they_spill_into():
    X, f = zigzag()
    tree = merge_tree(X, f, [300, 700])
    assert tree.passes == pytest.approx([4], abs=0.15)
    assert tree.basin[[100, 500]].tolist() == [0, 1]


def test_muller_brown_minima_and_passes_match_the_published_ones():
    X, f = table(landscapes.muller_brown, 5000)
    minima = infer_minima(X, f)
    assert f[minima] == pytest.approx([-146.70, -108.17, -80.77], abs=1.5)
    tree = merge_tree(X, f, minima)
    assert tree.order[1] == 2
    assert sorted(tree.passes) == pytest.approx([-72.25, -40.66], abs=3)


def test_a_coarse_sweep_shows_minima_whose_pass_is_only_a_few_cells_away():
    X = np.stack(np.meshgrid(*[np.linspace(-5, 5, 21)] * 2), axis=-1).reshape(-1, 2)
    minima = infer_minima(X, landscapes.himmelblau().landscape.evaluate(X))
    published = [[3, 2], [-2.805, 3.131], [-3.779, -3.283], [3.584, -1.848]]
    assert len(minima) == 4
    assert cdist(published, X[minima]).min(axis=1).max() < 0.5


def test_gaps_in_a_sparse_bowl_make_no_minima():
    for seed in range(30):
        X = np.random.default_rng(seed).uniform(-1, 1, (80, 3))
        assert len(infer_minima(X, (X**2).sum(axis=1))) == 1
        assert len(infer_minima(X[:, :2], np.log(0.1 + (X[:, :2] ** 2).sum(axis=1)))) == 1


def test_a_dip_beside_a_closely_sampled_minimum_is_not_another():
    counts = [len(infer_minima(s.X, s.f)) for s in map(landscapes.camel, range(40))]
    assert counts.count(3) >= 36


def test_a_narrow_valley_is_one_minimum():
    x, y = (X := np.random.default_rng(0).uniform(-2, 2, (2000, 2))).T
    assert len(infer_minima(X, 50 * (y - 0.37 * x) ** 2 + x**2)) == 1


def test_a_large_table_with_many_inputs_is_thinned_without_losing_its_basins(monkeypatch):
    monkeypatch.setattr(graph, "_MOST_NODES", 500)
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=3000)
    offsets = rng.normal(size=(3000, 8))
    X, f = offsets + 6 * side[:, None], (offsets**2).sum(axis=1) + side
    minima = infer_minima(X, f)
    assert sorted(minima) == sorted(np.where(side == s, f, np.inf).argmin() for s in (0, 1))
    assert np.array_equal(side[minima][merge_tree(X, f, minima).basin], side)
    thinned_out = np.argsort(f)[251]
    assert merge_tree(X, f, [*minima, thinned_out]).basin[thinned_out] == 2


def test_noise_makes_no_minima():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 2))
    assert len(infer_minima(X, (X**2).sum(axis=1) + rng.normal(0, 0.3, 3000))) == 1


def test_duplicate_rows_and_a_constant_column_change_nothing():
    X, f = table(landscapes.camel, 1000)
    minima = infer_minima(X, f)
    assert len(minima) == 3
    padded = np.column_stack([np.tile(X, (30, 1)), np.full(30_000, 0.1)])
    assert infer_minima(padded, np.tile(f, 30)).tolist() == minima.tolist()


def test_separate_clusters_are_joined():
    rng = np.random.default_rng(0)
    offsets = rng.uniform(-1, 1, (3, 200, 2))
    X = (offsets + np.array([[0, 0], [30, 30], [90, 90]])[:, None]).reshape(-1, 2)
    f = (offsets**2).sum(axis=2).ravel()
    minima = np.sort(infer_minima(X, f))
    assert (minima // 200).tolist() == [0, 1, 2]
    tree = merge_tree(X, f, minima)
    assert tree.order[1] == 1
    assert tree.basin.tolist() == np.repeat([0, 1, 2], 200).tolist()


def test_a_wrong_label_is_not_hidden_by_a_small_radius():
    X, f = zigzag()
    assert infer_radius(X, f, [100, 350])[0] > 0.1


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(-6, 6), st.floats(-6, 6), st.floats(-1e3, 1e3))
def test_units_do_not_matter_and_neighbourhoods_are_valid(seed, x_power, f_power, shift):
    X, f = table(landscapes.camel, 600, seed)
    scale = np.array([10**x_power, 1])
    Y, g = (X + shift) * scale, (f + shift) * 10**f_power
    minima = infer_minima(X, f)
    radius = infer_radius(X, f, minima)
    assert infer_minima(Y, g).tolist() == minima.tolist()
    assert infer_radius(Y, g, minima) == pytest.approx(radius * scale, rel=1e-5)
    assert (
        merge_tree(Y, g, minima).pass_rows.tolist() == merge_tree(X, f, minima).pass_rows.tolist()
    )
    assert (pdist(X[minima] / radius) > 2).all()
    inside = cdist(X[minima] / radius, X / radius) <= 1
    assert not (inside & (f < f[minima, None])).any()
