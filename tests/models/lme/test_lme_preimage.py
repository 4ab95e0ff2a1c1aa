import numpy as np
import pytest

import wellposed as wp
from wellposed.models.lme import LMEWarning, baselines, discover


@pytest.mark.parametrize("name", ["lme", "plane", "smooth"])
def test_reachable_places_map_back_from_inside_the_box(name, request, camel, known):
    fitted = request.getfixturevalue(name)
    Z = fitted.transform(np.vstack([known["held_out"][0][:4], camel.lower, camel.upper]))
    X = fitted.inverse_transform(Z)
    np.testing.assert_allclose(fitted.transform(X), Z, atol=1e-6, rtol=0)
    assert np.all((camel.lower <= X) & (camel.upper >= X))


def test_a_minimum_maps_back_to_itself(lme, camel):
    np.testing.assert_allclose(lme.inverse_transform(lme.embedding_[:3]), camel.X[:3], atol=1e-6)


def test_an_unreachable_place_reports_its_miss(lme):
    found = lme.preimage([1000.0])
    assert not found.reached[0]
    assert found.residual[0] == pytest.approx(1000 - lme.transform(found.X)[0, 0])
    with pytest.warns(LMEWarning, match="no point of the box"):
        lme.inverse_transform([1000.0])


def test_a_path_is_shorter_than_its_points_taken_one_by_one(lme, camel):
    path = lme.embedding_[0, 0] + np.linspace(0, 2, 8)
    found = lme.preimage(path, start=camel.X[0])
    apart = np.vstack([lme.preimage([z]).X for z in path])
    assert found.reached.all()
    warm, cold = (np.linalg.norm(np.diff(X, axis=0), axis=1).sum() for X in (found.X, apart))
    assert warm < 0.7 * cold


def test_the_line_search_stops_at_every_turn(lme, camel):
    walk = lme.line_search(1, 2, points=4, objective=camel.objective)
    assert walk.kinds == ("minimum", "maximum", "minimum", "maximum", "minimum")
    np.testing.assert_allclose(walk.X[[0, 1, 3], [0, -1, -1]], camel.X[[1, 0, 2]], atol=1e-5)
    assert walk.residual.max() < 1e-6
    np.testing.assert_allclose(walk.f, walk.g, atol=0.2)
    assert walk.f.max() == pytest.approx(0.877, abs=0.2)
    with pytest.raises(ValueError, match="rows out of minima_"):
        lme.line_search(0, 50)


@pytest.fixture(scope="module")
def three_wells():
    land = wp.Landscape(lambda x: np.cos(3 * x[0]) + 0.1 * x[0] + x[1] ** 2, [-2, -1], [4, 1])
    lows = [land.descend([x, 0])[0] for x in (-1, 1, 3)]
    return land, lows


def test_discovery_finds_a_minimum_that_was_left_out(three_wells):
    land, lows = three_wells
    s = land.around(lows[:2], n_neighbours=10, n_others=90)
    held_out = s.held_out(100)
    lme = wp.LME(extra_minima=True).fit(
        s.X, s.f, minima=s.minima, radius=s.radius, held_out=held_out
    )
    found = discover(lme, land, held_out=held_out)
    (new,) = [lead for lead in found.candidates if lead.verdict == "new"]
    np.testing.assert_allclose(new.x, lows[2], atol=1e-3)
    assert (found.lme.report_.minima_kept, len(lme.minima_)) == (3, 2)
    assert len(found.table) == len(found.candidates)


def test_discovery_invents_nothing_on_the_camel(camel):
    lme = wp.LME(extra_minima=True, centres="grid").fit(camel)
    found = discover(lme, camel.objective)
    assert len(found.candidates) == lme.report_.extra_minima > 0
    assert "new" not in set(found.table.verdict)
    assert found.lme is lme


def test_discovery_needs_extra_minima(lme, camel):
    with pytest.raises(ValueError, match="extra_minima=True"):
        discover(lme, camel.objective)


def test_the_baselines_lose_minima_and_the_slice_is_f_itself(lme, camel, known):
    others = baselines(lme, objective=camel.objective, held_out=known["held_out"])
    assert list(others) == ["kernel PCA", "kernel LPP", "random slice"]
    for other in others.values():
        assert other.report_.minima_kept < 3
        assert other.report_.held_out_r2 == pytest.approx(other.score(*known["held_out"]))
    line = others["random slice"]
    direction = (line.transform(np.eye(2)) - line.transform([[0, 0]]))[:, 0] * camel.X.var(axis=0)
    assert line.predict([direction / 2])[0] == pytest.approx(camel.objective(direction / 2), 1e-3)
