import pytest


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty current folder, and a home with no settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROTA_HOME", str(tmp_path / "home"))
    monkeypatch.delenv("ROTA_SERVER", raising=False)
    (tmp_path / "home").mkdir()
    return tmp_path


@pytest.fixture(scope="module")
def anywhere(tmp_path_factory):
    """The same for a whole module, since Hypothesis runs many examples in one test."""
    folder = tmp_path_factory.mktemp("examples")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("ROTA_HOME", str(folder / "home"))
        patch.delenv("ROTA_SERVER", raising=False)
        yield
