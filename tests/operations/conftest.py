import pytest

from tapeline.charts import png


@pytest.fixture
def scenes(monkeypatch):
    """Each scene that the server paints."""
    painted, paint = [], png.paint
    monkeypatch.setattr(png, "paint", lambda scene: painted.append(scene) or paint(scene))
    return painted
