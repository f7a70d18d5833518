"""Whatever stops a run, no result looks complete that is not, earlier ones are intact, and the next run works."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tracermap
from tests import studies
from tracermap.imaging.formats import nifti
from tracermap.pipelines.pet import job
from tracermap.pipelines.results import publish

# The command, sending itself a signal at a given call of one function.
INTERRUPTED = """
import os, sys, itertools, pkgutil
from tracermap.pipelines.interface.cli import main
module, name, call, number = sys.argv[1:5]
del sys.argv[1:5]
module, calls = pkgutil.resolve_name(module), itertools.count(1)
original = getattr(module, name)
def struck(*arguments):
    if next(calls) == int(call):
        os.kill(os.getpid(), int(number))
    return original(*arguments)
setattr(module, name, struck)
main()
"""


def snapshot(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def words(head_files, tmp_path):
    before = snapshot(head_files)
    yield [
        "pet",
        head_files / "pet.nii",
        "--blood",
        head_files / "blood.tsv",
        "--method",
        "logan",
        "--no-report",
        "-o",
        tmp_path / "out",
    ]
    assert snapshot(head_files) == before


def interrupted(words, function, call, number, scratch):
    scratch.mkdir(exist_ok=True)
    command = [
        sys.executable,
        "-c",
        INTERRUPTED,
        *function.split(":"),
        call,
        int(number),
        *words,
        "--overwrite",
        "--memory",
        "1MB",
    ]
    return subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        check=False,
        env=os.environ | {"TMPDIR": str(scratch)},
        timeout=300,
    )


def test_earlier_results_need_overwrite_which_spares_other_files(words, cli, tmp_path):
    cli(*words)
    (tmp_path / "out/notes.txt").write_text("mine")
    assert "--overwrite" in cli.refusal(*words)
    cli(*words[:5], "patlak", *words[6:], "--overwrite")
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"notes.txt", "ki.nii.gz"} <= names and "dv.nii.gz" not in names


def test_a_file_of_the_users_is_never_replaced(words, cli, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/regions.tsv").write_text("mine")
    assert "did not write it" in cli.refusal(*words, "--overwrite")
    assert snapshot(tmp_path / "out") == {Path("regions.tsv"): b"mine"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    "function", ["tracermap.imaging.formats.nifti:write_nifti", "tracermap.pipelines.results.publish:_move"]
)
def test_ctrl_c(function, words, cli, tmp_path):
    cli(*words)
    before = snapshot(tmp_path)
    run = interrupted([*words, "--t-star", "50min"], function, 2, signal.SIGINT, tmp_path / "scratch")
    assert run.returncode == 130 and "Traceback" not in run.stderr and snapshot(tmp_path) == before


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("module", "how"),
    [
        *((module, "strike()") for module in ("argparse", "numpy", "numba")),
        ("numpy", "type('Dropped', (), {'__del__': strike})(); [time.sleep(0.01) for _ in range(500)]"),
        ("numpy", "with contextlib.suppress(KeyboardInterrupt): strike()\n        raise ImportError"),
    ],
)
def test_ctrl_c_during_start_up(module, how, words, tmp_path):
    code = f"""
import contextlib, signal, sys, time
def strike(*_):
    signal.raise_signal(signal.SIGINT)
def on_import(event, details):
    if event == "import" and details[0] == {module!r}:
        {how}
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(on_import)
from tracermap.pipelines.interface.cli import main
main()
"""
    run = subprocess.run([sys.executable, "-c", code, *map(str, words)], capture_output=True, text=True, check=False)
    assert run.returncode == 130 and run.stderr.count("\n") == 1 and not list(tmp_path.iterdir()), run.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("tracermap.imaging.formats.nifti:write_nifti", 2),
        ("tracermap.pipelines.results.publish:_move", 4),
        ("tracermap.pipelines.results.publish:_move", 14),
    ],
)
def test_kill_9(function, call, words, cli, tmp_path):
    cli(*words)
    before = snapshot(tmp_path / "out")
    assert (
        interrupted([*words, "--t-star", "50min"], function, call, signal.SIGKILL, tmp_path / "scratch").returncode
        == -9
    )
    assert not (tmp_path / "out/run.json").exists() or snapshot(tmp_path / "out") == before
    assert "--overwrite" in cli.refusal(*words)  # the next run first puts the earlier result back
    assert snapshot(tmp_path / "out") == before
    assert interrupted(words, function, 0, 0, tmp_path / "scratch").returncode == 0
    assert {path.name for path in tmp_path.iterdir()} == {"out", "scratch"} and not snapshot(tmp_path / "scratch")


def test_a_full_disk(words, cli, tmp_path, monkeypatch):
    def full(path, *_):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    cli(*words)
    before = snapshot(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(nifti, "write_nifti", full)
        assert "No space left" in cli.refusal(*words, "--overwrite")
    assert snapshot(tmp_path) == before
    cli(*words, "--overwrite")


def test_two_runs_aimed_at_one_folder(words, cli, tmp_path):
    with publish.Destination(tmp_path / "out", overwrite=False):
        assert "another run is writing there" in cli(*words, status=2)
    cli(*words)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_scratch_files_are_private_and_removed(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    big = studies.phantoms.head((90, 90, 64), noise=0, minutes=30)
    studies.save_head(big, tmp_path / "in", "pet.nii.gz")
    modes, original = set(), job.fit_image

    def fit(*arguments):
        modes.update(folder.stat().st_mode & 0o777 for folder in tmp_path.glob("tracermap-scratch-*"))
        return original(*arguments)

    monkeypatch.setattr(job, "fit_image", fit)
    tracermap.pet(tmp_path / "in/pet.nii.gz", blood=tmp_path / "in/blood.tsv", method="logan", memory="1MB")
    assert modes == {0o700} and not list(tmp_path.glob("tracermap-scratch-*"))
