import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[200, 100_000], ids=["small", "large"])
def rows(request):
    """Small inputs only ever reach the precise path, so a property must hold at both sizes."""
    return request.param


@pytest.fixture
def ordinary(rng):
    """Make a well-conditioned X and y of any size."""

    def make(rows, columns=3):
        X = rng.normal(1.0, 2.0, (rows, columns))
        return X, 2.0 + X @ rng.normal(size=columns) + rng.normal(0.0, 2.0, rows)

    return make


@pytest.fixture
def apart(monkeypatch):
    """Keep small frames from being joined, so that each is a batch and their states are merged."""
    monkeypatch.setattr("fastols.sources.tables.pile._SMALL", 0)


@pytest.fixture(scope="session")
def reference():
    """The folder of published problems, which is kept outside the repository."""
    path = Path(__file__).resolve().parents[2] / "shared" / "reference"
    if not path.is_dir():
        pytest.skip("no reference data in ../shared/reference")
    return path


@pytest.fixture
def python(tmp_path):
    """Run a script in a fresh interpreter inside `tmp_path`, and return what it prints."""

    def run(script, **env):
        done = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script)],
            cwd=tmp_path,
            env=os.environ | env,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run
