"""A server's state as Hone 0.1.0 (commit b4496c1) left it, with one finished job."""

import hashlib
import shutil

from cluster import hone
from paths import ROOT

STATE = ROOT / "tests/released/server"


def test_its_job_library_devices_and_trials_are_all_there(cluster, model):
    shutil.copytree(STATE, cluster.cache.parent)
    cluster.start_server("--keep-jobs", "36500d")
    (job,) = cluster.json("jobs", "list")["jobs"]
    assert job["state"] == "succeeded"
    assert "znver3_1t" in cluster.client("devices").stdout
    assert len(cluster.client("cache", "export", "-").stdout.splitlines()) >= 4

    library = cluster.folder / "tiny.so"
    cluster.client("jobs", "fetch", job["job"], "-o", library)
    assert (STATE / "cache.db.files" / hashlib.sha256(library.read_bytes()).hexdigest()).exists()
    assert "rows" in hone("inspect", library).stdout

    cluster.start_worker()
    cluster.client("tune", model, "-o", cluster.folder / "new.so", "--trials", 4)
    assert len(cluster.json("jobs", "list")["jobs"]) == 2
