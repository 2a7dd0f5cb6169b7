import pytest

QUICK = {"slack": {"post_interval_seconds": 0, "retry_seconds": 0.02, "settle_seconds": 0}}


@pytest.fixture
def config(tmp_path):
    """One source, and a Slack that is not kept waiting."""
    (tmp_path / "sales.csv").write_text("region,revenue\nEast,100\nWest,80\n")
    return QUICK | {"sources": {"sales": {"path": "sales.csv"}}}
