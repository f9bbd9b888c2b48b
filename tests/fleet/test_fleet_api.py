"""The gRPC API through a generated client, mostly with pretend workers."""

import hashlib
import re
import signal
import sqlite3
from contextlib import closing

import onnx
import pytest
from hone.v1 import fleet_pb2

from api import Client, Job, PretendWorker, Trial, pretend_seconds, refusal
from cluster import save_model, wait_for
from support import Layers


def test_a_request_id_makes_one_job_even_across_a_restart(cluster, model):
    cluster.start_server()
    client = Client(cluster)
    job = client.submit(model, "nightly", trials=8)
    assert cluster.server.end() == 0
    cluster.start_server()
    client = Client(cluster)
    assert client.submit(model, "nightly", trials=8).id == job.id
    assert refusal(client.submit, model, "nightly", trials=9).startswith("ALREADY_EXISTS")
    assert client.submit(model, trials=8).id != job.id


@pytest.mark.parametrize("budget", [None, 60], ids=["default", "given"])
def test_a_restart_leaves_a_job_only_the_rest_of_its_budget(cluster, model, budget):
    cluster.start_server()
    worker = PretendWorker(cluster)
    job = Client(cluster).submit(model, budget_seconds=budget, no_early_stop=True)
    assert worker.complete(worker.take())
    cluster.server.end(signal.SIGKILL)
    # As if it had run for all but half a second of its minute.
    with closing(sqlite3.connect(cluster.cache)) as database, database:
        stored = Job.FromString(*database.execute("SELECT job FROM fleet_jobs").fetchone())
        assert stored.runs[0].progress.seconds > 0
        stored.runs[0].progress.seconds = 59.5
        database.execute("UPDATE fleet_jobs SET job = ?", [stored.SerializeToString()])
    cluster.start_server()
    with PretendWorker(cluster):
        summary = Client(cluster).succeed(job).runs[0].summary
    assert {subgraph.stop_reason for subgraph in summary.subgraphs} == {"budget"}
    assert 59.5 <= summary.search_seconds < 90


def test_jobs_come_in_pages_and_the_queue_has_a_limit(cluster, model):
    cluster.start_server("--max-jobs", 3)
    client = Client(cluster)
    ids = [client.submit(model).id for _ in range(3)]
    assert re.match("RESOURCE_EXHAUSTED.*at most 3", refusal(client.submit, model))
    client.stub.CancelJob(fleet_pb2.CancelJobRequest(id=ids[0]))
    ids.append(client.submit(model).id)
    first = client.stub.ListJobs(fleet_pb2.ListJobsRequest(page_size=3))
    last = client.stub.ListJobs(fleet_pb2.ListJobsRequest(page_token=first.next_page_token))
    assert [job.id for job in (*first.jobs, *last.jobs)] == ids[::-1]
    assert (len(first.jobs), last.next_page_token) == (3, "")
    assert last.jobs[0].state == Job.STATE_CANCELLED


def test_uploads_and_stored_bytes_have_limits(cluster, model, tmp_path):
    cluster.start_server("--max-upload", "30K", "--max-stored", "40K")
    client = Client(cluster)
    (tmp_path / "large").write_bytes(bytes(31 << 10))
    assert "--max-upload" in refusal(client.upload, tmp_path / "large")
    job = client.submit(model)
    other = save_model(tmp_path / "other.onnx", seed=1)
    assert "--max-stored" in refusal(client.upload, other)
    cluster.client("jobs", "cancel", job.id)
    cluster.client("jobs", "delete", job.id)
    assert client.upload(other).sha256 == hashlib.sha256(other.read_bytes()).hexdigest()


def test_the_command_uploads_only_the_files_that_the_server_lacks(cluster, tmp_path):
    cluster.start_server("--max-stored", "40K")  # no room for a second copy of the weights
    path = save_model(tmp_path / "net.onnx", side_file="weights")
    for version in (1, 2):
        graph = onnx.load(path, load_external_data=False)
        graph.model_version = version
        onnx.save(graph, path)
        cluster.client("tune", path, "-o", tmp_path / "net.so", "--detach")
    assert len(Client(cluster).stub.ListJobs(fleet_pb2.ListJobsRequest()).jobs) == 2


def test_a_model_that_needs_too_much_memory_fails_only_its_job(cluster, model):
    cluster.start_server("--max-import-memory", "1M")
    client = Client(cluster)
    assert "--max-import-memory" in client.finish(client.submit(model)).error.message


def test_a_model_reaches_no_file_outside_its_upload(cluster, tmp_path):
    cluster.start_server()
    client = Client(cluster)
    path = save_model(tmp_path / "split.onnx", side_file="weights")
    for name in ("../weights", "a/../../weights", str(tmp_path / "weights"), "model.onnx", ""):
        side_files = [client.upload(tmp_path / "weights", name)]
        assert refusal(client.submit, path, side_files=side_files).startswith("INVALID_ARGUMENT")

    # The weights are stored, one folder up from where the server opens the model.
    stored = client.upload(tmp_path / "weights").sha256
    for location in (f"../{stored}", str(tmp_path / "weights"), "weights"):
        model = onnx.load(path, load_external_data=False)
        for tensor in model.graph.initializer:
            for entry in tensor.external_data[:1]:
                entry.value = location
        path.write_bytes(model.SerializeToString())
        job = client.finish(client.submit(path))
        assert job.state == Job.STATE_FAILED
        assert location in job.error.message


def test_a_worker_of_another_version_is_told_so(cluster):
    cluster.start_server()
    worker = PretendWorker(cluster)
    worker.registration.device.codegen_version = "0"
    assert refusal(worker.register).startswith(
        "FAILED_PRECONDITION: this worker has code generator 0 "
    )


def test_late_and_repeated_results_count_for_nothing(cluster, model):
    cluster.start_server("--worker-timeout", "1.5s", "--http", "127.0.0.1:0")
    client, worker = Client(cluster), PretendWorker(cluster)
    job = client.submit(model, trials=30)
    lease = worker.take()
    assert worker.complete(lease)
    assert not worker.complete(lease)
    late = worker.take()
    cluster.server.wait_for_event("worker_lost")
    assert refusal(worker.complete, late).startswith("NOT_FOUND")
    worker.register()
    assert not worker.complete(late)
    with worker:
        summary = client.succeed(job).runs[0].summary
    assert len(set(worker.stored)) == len(worker.stored) > 0
    assert set(worker.stored) <= {(r.subgraph, r.trial.schedule) for r in client.records()}
    assert summary.trials == len(client.records()) == 30
    assert f'hone_trials_total{{class="pretend"}} {len(worker.stored)}\n' in cluster.get("/metrics")


def test_a_slow_member_of_a_class_changes_no_ranking(cluster, model):
    cluster.start_server()
    client = Client(cluster)
    with PretendWorker(cluster, "fast") as fast, PretendWorker(cluster, "slow", slowness=3) as slow:
        client.succeed(client.submit(model, trials=120))
    assert fast.stored and slow.stored
    scales = {}
    for record in client.records():
        scale = record.trial.seconds / pretend_seconds(record.trial.schedule)
        assert scale == pytest.approx(scales.setdefault(record.subgraph, scale))


def test_a_worker_with_wrong_results_is_quarantined_and_harms_nothing(cluster, model):
    cluster.start_server()
    client = Client(cluster)
    good, bad = PretendWorker(cluster, "good"), PretendWorker(cluster, "bad", wrong=True)
    job = client.submit(model, trials=60)
    with bad:
        wait_for(lambda: client.classes()[0].queued_requests > 0)
        with good:
            client.succeed(job)
    workers = {w["name"]: w for w in cluster.json("devices")["classes"][0]["workers"]}
    assert workers["bad"]["state"] == "quarantined"
    assert workers["good"]["last_fault"] == ""
    assert {record.trial.outcome for record in client.records()} == {Trial.OUTCOME_OK}


def test_two_jobs_tune_a_common_subgraph_once(cluster, model, tmp_path):
    cluster.start_server()
    client = Client(cluster)
    retrained = save_model(tmp_path / "retrained.onnx", seed=1)
    jobs = [client.submit(path, device_classes=["pretend"]) for path in (model, retrained)]
    with PretendWorker(cluster, "a") as a, PretendWorker(cluster, "b") as b:
        runs = [client.succeed(job).runs[0] for job in jobs]
    assert len(set(a.stored + b.stored)) == len(a.stored + b.stored)
    assert sum(run.summary.trials for run in runs) == len(client.records())
    assert runs[0].library.sha256 != runs[1].library.sha256


def test_an_endless_job_does_not_keep_its_subgraphs_from_another(cluster, tmp_path):
    cluster.start_server()
    client = Client(cluster)
    net = Layers(0)
    net.write(tmp_path / "one.onnx", net.dense(net.input(96, 200, name="x"), 200, 120))
    limits = {"device_classes": ["pretend"], "no_early_stop": True}
    with PretendWorker(cluster, "a") as worker, PretendWorker(cluster, "b"):
        endless = client.submit(tmp_path / "one.onnx", budget_seconds=3600, **limits)
        wait_for(lambda: len(worker.stored) > 20)
        short = client.succeed(client.submit(tmp_path / "one.onnx", trials=4, **limits))
        assert short.runs[0].summary.trials == 4
        assert not client.stub.GetJob(fleet_pb2.GetJobRequest(id=endless.id)).finished


def test_an_import_that_breaks_off_or_has_a_bad_record_adds_nothing(cluster, model):
    cluster.start_server()
    client = Client(cluster)
    with PretendWorker(cluster):
        client.succeed(client.submit(model, trials=10))
    parts = [fleet_pb2.ImportTrialsRequest(record=record) for record in client.records()]
    for part in parts:
        part.record.device_class.name = "copy"
    bad, end = fleet_pb2.ImportTrialsRequest(record={}), fleet_pb2.ImportTrialsRequest(end=True)
    assert "no `end`" in refusal(client.stub.ImportTrials, iter(parts))
    assert f"{len(parts) + 1}" in refusal(client.stub.ImportTrials, iter([*parts, bad, end]))
    assert client.stub.ImportTrials(iter([*parts, end])).added == len(parts)
    assert client.stub.ImportTrials(iter([*parts, end])).known == len(parts)
