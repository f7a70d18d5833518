"""Against a real scheduler and two worker processes on loopback."""

import os
import signal
import threading
import time

import numpy as np
import pytest

import tracermap
from tests import studies

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def cluster():
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def job(head_files):
    return {"source": head_files / "pet.nii", "blood": head_files / "blood.tsv", "workers": 8}


def assert_same_maps(a, b):
    for name, image in a.maps.items():
        np.testing.assert_array_equal(image.get_fdata(), b.maps[name].get_fdata())


def test_a_scheduler_address_gives_the_local_maps(cluster, job, torso):
    for function, options in ((tracermap.pet, job), (tracermap.tia, studies.scans(torso))):
        before = cluster.scheduler.n_tasks
        assert_same_maps(function(**options, scheduler=cluster.scheduler_address), function(**options))
        assert cluster.scheduler.n_tasks > before


def test_an_active_client_is_used_and_survives_a_killed_worker(cluster, job):
    local, killed = tracermap.pet(**job), []
    with distributed.Client(cluster) as client:
        processes = client.run(os.getpid)

        def kill_a_busy_worker():
            deadline = time.monotonic() + 60
            while not killed and time.monotonic() < deadline:
                killed.extend(
                    [address for address, worker in list(cluster.scheduler.workers.items()) if worker.processing][:1]
                )
                time.sleep(0.001)
            os.kill(processes[killed[0]], signal.SIGKILL)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        remote = tracermap.pet(**job)
        killer.join()
    assert killed
    assert_same_maps(remote, local)


def test_a_cohort_spreads_by_subject(cluster, head, tmp_path):
    for name in ("sub-1", "sub-2"):
        folder = studies.save_head(head, tmp_path / "raw" / name / "pet", f"{name}_pet.nii")
        (folder / "pet.json").rename(folder / f"{name}_pet.json")
        (folder / "blood.tsv").rename(folder / f"{name}_recording-manual_blood.tsv")
    before = cluster.scheduler.n_tasks
    cohort = tracermap.bids(tmp_path / "raw", tmp_path / "out", method="logan", scheduler=cluster.scheduler_address)
    assert [outcome.state for outcome in cohort.outcomes] == [
        "done",
        "done",
    ] and cluster.scheduler.n_tasks == before + 2
