import pytest

import wellposed as wp


@pytest.fixture(scope="session")
def camel():
    return wp.problems.camel(0)


@pytest.fixture(scope="session")
def known(camel):
    """The arguments of `fit`. Held-out points spare it the cross-validation."""
    return {
        "minima": camel.minima,
        "radius": camel.radius,
        "bounds": (camel.lower, camel.upper),
        "passes": camel.passes(),
        "held_out": camel.held_out(500),
    }


@pytest.fixture(scope="session")
def lme(camel, known):
    return wp.LME().fit(camel, held_out=known["held_out"])


@pytest.fixture(scope="session")
def plain(camel, known):
    return wp.LME(barriers=False).fit(camel, held_out=known["held_out"])


@pytest.fixture(scope="session")
def plane(camel, known):
    return wp.LME(n_components=2).fit(camel, held_out=known["held_out"])


@pytest.fixture(scope="session")
def smooth(camel, known):
    return wp.LME(embedding="kernel", barriers=False).fit(camel, held_out=known["held_out"])
