import logging
import os
from types import SimpleNamespace

import hypothesis
import pytest

import stormlens
from stormlens import cli
from stormlens.overshoot.synthetic import synthetic_scenes, write_synthetic
from stormlens.report import page
from tests.support.pictures import sketch
from tests.support.real import DATA

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # else PyTorch spins on the other test's core
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, phases=["generate"]
)
hypothesis.settings.load_profile("seeded")
logging.getLogger("stormlens.kernels.jit").disabled = True  # any test may be the one that compiles


@pytest.fixture(scope="session")
def real():
    """The folder of real data. CI must have it."""
    if not DATA.is_dir():
        reason = f"no real data in {DATA}; set STORMLENS_TEST_DATA"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    return DATA


@pytest.fixture(scope="session", autouse=True)
def _real_draw():
    """A report's pictures take seconds, so only the tests that ask for `drawing` get them."""
    with pytest.MonkeyPatch.context() as patch:
        real = page._draw
        patch.setattr(page, "_draw", sketch)
        yield real


@pytest.fixture
def drawing(_real_draw, monkeypatch):
    monkeypatch.setattr(page, "_draw", _real_draw)


@pytest.fixture(scope="session")
def storms(tmp_path_factory):
    """A synthetic labelled archive of six days, a model trained on it, and its detections."""
    folder = tmp_path_factory.mktemp("storms")
    made = SimpleNamespace(
        scenes=synthetic_scenes(6, (72, 90), hours=(18, 22)),
        archive=folder / "archive.zarr",
        model=folder / "model.json",
        tops=folder / "tops.zarr",
        fit={"sample_size": 3000},
    )
    write_synthetic(made.scenes, made.archive)
    stormlens.ot_train(made.archive, made.model, **made.fit)
    stormlens.ot_detect(made.archive, made.tops, made.model)
    return made


@pytest.fixture(scope="session")
def _s3_server():
    from tests.support.s3_server import Server

    server = Server()
    yield server
    server.close()


@pytest.fixture
def s3(_s3_server, monkeypatch):
    """A loopback server that every S3 request goes to, with NOAA's buckets empty."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "STORMLENS_NOAA"))]:
        monkeypatch.delenv(name)
    for name, value in _s3_server.environment.items():
        monkeypatch.setenv(name, value)
    _s3_server.fault = lambda request: None
    _s3_server.empty_noaa_buckets()
    _s3_server.requests.clear()
    return _s3_server


@pytest.fixture
def command(capsys):
    """Runs a command line, and returns its exit code and what it wrote to stderr and stdout."""

    def run(*arguments):
        capsys.readouterr()
        code = cli.run([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        return code, printed.err + printed.out

    return run
