"""Jobs whose sizes have ranges."""

import numpy as np

import hone as package
import ranged_nets
from api import Client, PretendWorker
from cluster import hone
from nets import assert_close
from paths import HONE
from ranged_nets import encoder_feed
from support import assert_matches_onnxruntime


def test_the_command_and_python_get_one_library_for_all_sizes(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("HONE", str(HONE))
    model, library = ranged_nets.encoder(tmp_path / "encoder.onnx"), tmp_path / "cli/model.so"
    cluster.start_server()
    cluster.start_worker()
    flags = ["--dim", "batch=1..3", "--dim", "length=1..64", "--typical", "length=14,37"]
    schedules = tmp_path / "schedules.txt"
    run = cluster.json(
        "tune", model, "-o", library, *flags, "--trials", 12, "--save-schedules", schedules
    )
    assert run["trials"] == 12
    assert run["devices"][0]["timed_whole_model"]
    for sizes in ((1, 1), (3, 64), (2, 13), (1, 37)):
        assert_matches_onnxruntime(library, model, encoder_feed(*sizes))

    # The server partitions as this machine does, for the same points.
    local = tmp_path / "local/model.so"
    hone("compile", model, "-o", local, *flags, "--threads", 1, "--schedules", schedules)
    assert local.read_bytes() == library.read_bytes()

    client = package.Client(cluster.address)
    dims = {"batch": (1, 3), "length": range(1, 65)}
    job = client.submit(model, dims=dims, typical={"length": [14, 37]})
    assert client.wait(job)["devices"][0]["subgraphs_cached"] == run["subgraphs"]
    assert_matches_onnxruntime(client.fetch(job, tmp_path / "out"), model, encoder_feed(3, 29))


def test_workers_learn_no_name_of_a_size_or_a_node(cluster, tmp_path):
    cluster.start_server()
    worker = PretendWorker(cluster)
    dims = ["batch=1..2", "past=0..40", "length=1..24", "past + 1=1..64"]
    Client(cluster).submit(ranged_nets.decoder(tmp_path / "decoder.onnx"), dims=dims, trials=0)
    plan = worker.take().request.plan.plan
    assert plan.sizes and plan.requirements
    for name in ("batch", "past", "length", "masker", "tokens", "logits"):
        assert name.encode() not in plan.SerializeToString()


def test_a_job_takes_constants_and_samples_but_no_file_of_the_servers(cluster, tmp_path):
    net = ranged_nets.styled()
    model, style, library = net.save(tmp_path), tmp_path / "style.npy", tmp_path / "out/net.so"
    np.save(style, net.feed["style"])
    np.savez(tmp_path / "request.npz", x=net.normal(33, 8), sr=net.feed["sr"])
    cluster.start_server()
    cluster.start_worker()
    flags = ["--constant", f"style={style}", "--samples", tmp_path / "request.npz"]
    cluster.client("tune", model, "-o", library, *flags, "--trials", 4)
    built = package.load(library)
    assert built.info["points"][0] == {"rows": 33}
    assert_close([built(net.feed["x"], net.feed["sr"])], net.expected())

    job = Client(cluster).submit(model, constants=[f"style={style}"], trials=0)
    assert "existing file" in cluster.client("jobs", "watch", job.id, status=2).stderr
