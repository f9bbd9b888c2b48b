"""Seeded faults while jobs run. HONE_FAULTS=100 runs more, from HONE_FIRST_FAULT on."""

import os
import random
import resource
import signal
import subprocess
import time
from collections import Counter

import grpc
import pytest

from api import Client, Job, PretendWorker, refusal
from cluster import save_model, wait_for
from support import assert_matches_onnxruntime

FAULTS = int(os.environ.get("HONE_FAULTS", "5"))
FIRST_FAULT = int(os.environ.get("HONE_FIRST_FAULT", "0"))
TRIALS = 64
SERVER_FLAGS = ("--worker-timeout", "1.5s")


class Faults:
    """A real worker does the job. A pretend one joins in, and knows each acknowledged trial."""

    def __init__(self, cluster):
        self.cluster = cluster
        cluster.start_server(*SERVER_FLAGS)
        self.worker = cluster.start_worker()
        self.client = Client(cluster)
        self.witness = PretendWorker(cluster, device_class=self.client.classes()[0].device_class)

    def restart_server(self):
        self.cluster.server.end(signal.SIGKILL)
        self.cluster.start_server(*SERVER_FLAGS)
        self.client = Client(self.cluster)

    def witness_one(self):
        """Does one lease, if there is one, and sends its result twice."""
        try:
            self.witness.register()
            if lease := self.witness.poll():
                self.witness.complete(lease)
                assert not self.witness.complete(lease)
            self.witness.leave()
        except grpc.RpcError as error:
            assert error.code().name in ("UNAVAILABLE", "NOT_FOUND", "RESOURCE_EXHAUSTED")

    def kill_worker(self, _):
        self.worker.end(signal.SIGKILL)
        self.worker = self.cluster.start_worker()

    def kill_server(self, _):
        self.restart_server()

    def freeze_worker(self, _):
        """Until it has been given up, so that its result is late."""
        wait_for(lambda: self.client.classes()[0].workers)
        self.worker.child.send_signal(signal.SIGSTOP)
        wait_for(lambda: not self.client.classes()[0].workers)
        self.worker.child.send_signal(signal.SIGCONT)

    def repeat_result_and_kill_server(self, _):
        self.witness_one()
        self.restart_server()

    def fill_disk(self, job):
        """No file of the server's can grow, until the job has ended."""
        pid, unlimited = self.cluster.server.child.pid, resource.RLIM_INFINITY
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, unlimited))
        ended = self.client.finish(job)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        assert ended.state == Job.STATE_SUCCEEDED or "cache.db" in ended.error.message

    def acknowledged(self):
        events = [e for process in self.cluster.processes for e in process.events("result_stored")]
        return sum(event["trials"] for event in events) + len(self.witness.stored)


KINDS = [
    Faults.kill_worker,
    Faults.kill_server,
    Faults.freeze_worker,
    Faults.repeat_result_and_kill_server,
    Faults.fill_disk,
]


def test_no_fault_loses_a_job_or_a_trial_or_counts_one_twice(cluster, tmp_path):
    faults = Faults(cluster)
    ends, jobs = Counter(), []
    for seed in range(FIRST_FAULT, FIRST_FAULT + FAULTS):
        kind = KINDS[seed % len(KINDS)]
        model = save_model(tmp_path / f"{seed}.onnx", rows=8 + seed)
        acknowledged, stored = faults.acknowledged(), len(faults.client.records())
        job = faults.client.submit(
            model, trials=TRIALS, device_classes=[faults.worker.device_class]
        )
        # From the import to the build: at a number of trials, and then a little later.
        chance = random.Random(seed)
        moment = chance.randrange(-8, TRIALS)
        while (now := faults.client.get(job)).state < Job.STATE_BUILDING:
            if now.runs[0].progress.trials >= moment:
                break
            time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.1))
        kind(faults, job)

        job = faults.client.finish(job)
        jobs.append(job)
        ends[kind.__name__, Job.State.Name(job.state)] += 1
        records = faults.client.records()
        counted = job.runs[0].progress.trials
        assert faults.acknowledged() - acknowledged <= counted <= len(records) - stored, seed
        assert set(faults.witness.stored) <= {(r.subgraph, r.trial.schedule) for r in records}, seed
        if job.state != Job.STATE_SUCCEEDED:
            assert kind is Faults.fill_disk, job.error
            continue
        assert 0 < job.runs[0].summary.trials == counted <= TRIALS, seed
        cluster.client("jobs", "fetch", job.id, "-o", tmp_path / "net.so")
        assert_matches_onnxruntime(tmp_path / "net.so", model)

    wait_for(lambda: any(e["job"] == jobs[-1].id for e in cluster.server.events("job_finished")))
    faults.restart_server()
    assert [faults.client.get(job) for job in jobs] == jobs
    print(dict(ends))


def test_a_really_full_disk_is_named_and_the_server_recovers(cluster, model):
    # The small file system exists only for the server, in a mount namespace.
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode != 0:
        pytest.skip("needs a mount namespace")
    data = cluster.cache.parent
    data.mkdir()
    script = 'mount -t tmpfs -o size=16m tmpfs "$0" && exec "$@"'
    server = cluster.start_server(wrapper=[*private, "sh", "-c", script, data])
    client = Client(cluster)
    worker = PretendWorker(cluster)
    job = client.submit(model, trials=40)
    assert worker.complete(worker.take())

    filler = f"/proc/{server.child.pid}/root{data}/filler"
    with pytest.raises(OSError, match="No space"), open(filler, "wb") as file:
        file.write(bytes(16 << 20))
    with worker:
        assert "full" in client.finish(job).error.message
        assert refusal(client.submit, model).startswith("RESOURCE_EXHAUSTED")
        os.remove(filler)
        client.succeed(client.submit(model, trials=8))
    assert set(worker.stored) <= {(r.subgraph, r.trial.schedule) for r in client.records()}
