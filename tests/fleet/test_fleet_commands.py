"""The fleet as its users see it: commands, a server and real workers."""

import json
import platform
import signal
from collections import Counter

from api import Client
from cluster import hone, save_model, wait_for
from support import assert_matches_onnxruntime

OLDEST_TARGET = "x86-64-v2" if platform.machine() == "x86_64" else "aarch64"


def test_one_submission_gives_each_class_its_own_library_and_trials(cluster, tmp_path):
    model = save_model(tmp_path / "split.onnx", side_file="split.data")
    cluster.start_server()
    workers = [cluster.start_worker(), cluster.start_worker("--target", OLDEST_TARGET)]
    refused = cluster.client("tune", model, "-o", tmp_path / "net.so", status=2)
    assert "{device}" in refused.stderr

    output = tmp_path / "{device}/net.so"
    runs = cluster.json("tune", model, "-o", output, "--trials", 16)["devices"]
    assert {run["device_class"] for run in runs} == {worker.device_class for worker in workers}
    for run in runs:
        library = tmp_path / run["device_class"] / "net.so"
        assert_matches_onnxruntime(library, model)
        assert "net_model" in library.with_suffix(".h").read_text()
        assert run["tuned_ms"] > 0
    old_library = tmp_path / workers[1].device_class / "net.so"
    assert OLDEST_TARGET in hone("inspect", old_library).stdout
    stored = Counter(record.device_class.name for record in Client(cluster).records())
    assert stored == {run["device_class"]: run["trials"] for run in runs}

    # A cached model needs no trial, and so no worker.
    assert [worker.end() for worker in workers] == [0, 0]
    again = tmp_path / "again/net.so"
    cached = cluster.json("tune", model, "-o", again, "--device", workers[1].device_class)
    assert (cached["trials"], cached["subgraphs_cached"]) == (0, cached["subgraphs"])
    assert again.read_bytes() == old_library.read_bytes()

    # The server's trials serve a cache of one's own, and the other way round.
    log, local = tmp_path / "log.jsonl", tmp_path / "local.db"
    cluster.client("cache", "export", log)
    hone("cache", "import", log, "--cache", local)
    flags = ["--cache", local, "--target", OLDEST_TARGET, "--threads", 1, "--require-tuned"]
    hone("compile", model, "-o", tmp_path / "local/net.so", *flags)
    assert cluster.json("cache", "prune", "--keep-best", 1)["trials_removed"] > 0
    cluster.client("cache", "import", log)
    assert cluster.json("cache", "stats")["trials"] == stored.total()
    log.write_text(log.read_text() + "\n{}\n")
    assert (
        f"log.jsonl:{stored.total() + 2}" in cluster.client("cache", "import", log, status=2).stderr
    )


def test_a_job_waits_for_its_class_without_spending_its_budget(cluster, model, tmp_path):
    cluster.start_server()
    gone = cluster.start_worker("--max-idle", "0.1s")
    assert gone.wait() == 0
    assert "offline" in cluster.client("devices").stdout
    output = tmp_path / "net.so"
    flags = ["--device", gone.device_class, "--budget", "2s", "--detach"]
    job = cluster.client("tune", model, "-o", output, *flags).stdout.strip()
    wait_for(lambda: cluster.json("jobs", "show", job)["state"] == "waiting")
    assert f"a worker of class {gone.device_class}" in cluster.client("jobs", "list").stdout
    assert cluster.json("jobs", "show", job)["devices"][0]["search_seconds"] == 0
    assert "waiting" in cluster.client("jobs", "fetch", job, "-o", output, status=1).stderr

    cluster.start_worker()
    assert cluster.json("jobs", "watch", job)["state"] == "succeeded"
    cluster.client("jobs", "fetch", job, "-o", output)
    assert_matches_onnxruntime(output, model)


def test_a_client_rides_out_a_restart_and_ctrl_c_builds_the_best_so_far(cluster, model, tmp_path):
    cluster.start_server()
    worker = cluster.start_worker()
    output = tmp_path / "net.so"
    tune = cluster.start("tune", model, "-o", output, "--server", cluster.address, "--budget", "1h")
    worker.wait_for_event("result_stored")
    assert worker.end() == 0
    assert worker.events("drained")
    cluster.server.end(signal.SIGKILL)
    cluster.start_server()
    assert tune.end(signal.SIGINT) == 130
    assert "lost the server" in tune.log.read_text()
    assert_matches_onnxruntime(output, model)


def test_mistakes_get_a_cause_and_no_output(cluster, model, tmp_path):
    cluster.start_server()
    output = tmp_path / "net.so"
    unknown_size = cluster.client("tune", model, "-o", output, "--dim", "batch=1", status=2)
    assert "dense.onnx" in unknown_size.stderr and "batch" in unknown_size.stderr
    assert "--server" in hone("tune", model, "-o", output, "--detach", status=2).stderr
    assert (
        "--threads" in cluster.client("tune", model, "-o", output, "--threads", 2, status=2).stderr
    )
    assert "no job 7" in cluster.client("jobs", "show", 7, status=2).stderr
    assert cluster.server.end() == 0
    assert "cannot reach" in cluster.client("tune", model, "-o", output, status=1).stderr
    assert not output.exists()
    assert all(json.loads(line)["level"] for line in cluster.server.log.read_text().splitlines())
