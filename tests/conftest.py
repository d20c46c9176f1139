import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from stored import unpack_stored

from powerdata_cli.main import main

# As the command line does, before torch loads: spinning threads stall the tests that share their cores.
os.environ.setdefault("GOMP_SPINCOUNT", "3000")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parent.parent
# Scripts, not modules.
collect_ignore = ["support", "fixtures"]


@pytest.fixture(scope="session", autouse=True)
def own_cache_folder(tmp_path_factory):
    """No test leaves anything in the user's cache folder, or finds anything there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photos and labels, which is not part of the project."""
    folder = Path(os.environ.get("POWERDATA_TEST_DATA", ROOT.parent / "shared" / "data")).resolve()
    if not folder.is_dir():
        pytest.skip("real data is absent: set POWERDATA_TEST_DATA")
    return folder


@pytest.fixture(scope="module")
def one_thread():
    """Networks this small gain nothing from threads, and lose much where other tests share the cores."""
    torch = pytest.importorskip("torch")
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run a command in an empty folder, require its exit code, and return click's result."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        result = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def released(tmp_path, monkeypatch):
    """Unpack what release 0.1.0 stored into the current folder, and return what that release read back from it."""
    monkeypatch.chdir(tmp_path)
    return unpack_stored(1)
