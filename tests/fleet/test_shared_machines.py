"""Tuning beside a stopped process, and in a container that is short of memory."""

import fcntl
import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from cluster import hone
from support import assert_matches_onnxruntime


@pytest.fixture
def stopped_holder():
    """The id of a stopped process that holds the lock on one of this process's cores."""
    cpu = Path(f"/sys/devices/system/cpu/cpu{min(os.sched_getaffinity(0))}")
    siblings = (cpu / "topology/thread_siblings_list").read_text()
    core = os.open(cpu.with_name("cpu" + siblings.replace("-", ",").split(",")[0].strip()), 0)
    holder = subprocess.Popen(
        ["sleep", "600"], pass_fds=[core], preexec_fn=lambda: fcntl.flock(core, fcntl.LOCK_EX)
    )
    os.close(core)
    holder.send_signal(signal.SIGSTOP)
    yield holder.pid
    holder.kill()
    holder.wait()


def test_a_stopped_holder_of_the_cores_is_named_and_passed(cluster, model, stopped_holder):
    cluster.start_server()
    cluster.start_worker()
    command = ("tune", model, "-o", cluster.folder / "a.so", "--trials", 4, "--json")
    for place in (("--cache", cluster.folder / "local.db"), ("--server", cluster.address)):
        result = hone(*command, *place)
        assert json.loads(result.stdout)["trials"] == 4
        assert f"process {stopped_holder} holds the lock" in result.stderr


@pytest.fixture
def full_container(tmp_path):
    """A wrapper for a process that alone sees a cgroup with no memory to spare."""
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    points = [fields[1] for fields in mounts if fields[2] in ("cgroup", "cgroup2")]
    if not points or subprocess.run(["unshare", "--mount", "true"], check=False).returncode:
        pytest.skip("needs cgroups, and the right to make a mount namespace")
    group = tmp_path / "group"
    group.mkdir()
    (group / "memory.max").write_text(f"{1 << 30}\n")
    (group / "memory.stat").write_text(f"anon {1 << 30}\n")
    binds = "".join(f'mount --bind "$0" {point} && ' for point in points)
    return ("unshare", "--mount", "sh", "-c", binds + 'exec "$@"', group)


def test_trials_stop_short_of_the_cgroups_limit(tmp_path, model, full_container):
    command = ("tune", model, "-o", tmp_path / "a.so", "--cache", tmp_path / "cache.db", "--json")
    assert "memory limit of its container" in hone(*command, wrapper=full_container).stderr
    assert_matches_onnxruntime(tmp_path / "a.so", model)
    summary = json.loads(hone(*command, "--trials", 4).stdout)
    assert summary["subgraphs_cached"] == summary["trials_failed"] == 0


def test_a_model_stops_short_of_the_servers_cgroup_limit(cluster, model, full_container):
    cluster.start_server(wrapper=full_container)
    result = cluster.client("tune", model, "-o", cluster.folder / "a.so", status=1)
    assert "memory limit of the server's container" in result.stderr
