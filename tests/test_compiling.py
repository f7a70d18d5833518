"""A damaged cache of compiled code heals itself."""

import errno
import os
import runpy
import subprocess
import sys

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = """
from tracermap.compiling import compiled

@compiled
def squared(x):
    return x * x
"""
DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "a hole": lambda data: data[: len(data) // 3] + bytes(64) + data[len(data) // 3 + 64 :],
}


@pytest.fixture
def is_cached(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, and says whether it came from the cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "kernels.py").write_text(SOURCE)

    def run():
        kernel = runpy.run_path(str(tmp_path / "kernels.py"), run_name=__name__)["squared"]
        assert kernel(3.0) == 9
        return bool(kernel.stats.cache_hits)

    return run


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_damage(ending, damage, is_cached, tmp_path):
    assert not is_cached()
    (file,) = tmp_path.rglob(f"*.{ending}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert [is_cached(), is_cached()] == [False, True]


def test_a_new_process_runs_cached_code_without_the_compiler(tmp_path):
    """Hashing text is the one thing that needs more than numba's runtime."""
    code = (
        SOURCE.replace("x * x", "x * {'a': x}['a']") + "import sys\nprint(squared(3), 'numba.np.linalg' in sys.modules)"
    )
    (tmp_path / "kernels.py").write_text(code)
    command, environment = [sys.executable, tmp_path / "kernels.py"], os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = [
        subprocess.run(command, capture_output=True, text=True, env=environment).stdout.split() for _ in range(2)
    ]
    assert printed == [["9", "True"], ["9", "False"]]


def test_a_full_disk(is_cached, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [is_cached(), is_cached()] == [False, False]
