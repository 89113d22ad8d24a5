import pytest


@pytest.fixture
def one_fold(monkeypatch):
    """For tests of a given penalty or radius, where further folds would only sharpen the report."""
    monkeypatch.setattr("tenfill.estimators.sos._MAX_FOLDS", 1)
