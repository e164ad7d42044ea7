import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import seeded  # noqa: E402

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=0, help="Seed the noise with this number.")
    parser.addoption("--spark", action="store_true", help="Run all the tests on Spark, not a few.")


@pytest.fixture(autouse=True)
def _no_second_try(monkeypatch):
    """The general SQL would otherwise cover up for faster SQL that fails."""
    monkeypatch.setattr("dpsql.engines.duckdb.engine._FAILURES", ())


@pytest.fixture(autouse=True)
def _seeded_noise(request):
    with seeded(f"{request.config.getoption('--seed')} {request.node.name}"):
        yield
