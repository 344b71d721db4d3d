import pytest

from tests.backends.service import running


@pytest.fixture
def service():
    with running() as service:
        yield service


@pytest.fixture(autouse=True)
def _no_credentials(tmp_path, monkeypatch):
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    for name in ("GOOGLE_APPLICATION_CREDENTIALS", "STORAGE_EMULATOR_HOST", "CKPT_DIR_PATH"):
        monkeypatch.delenv(name, raising=False)
