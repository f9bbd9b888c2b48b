"""hone.Client, and the files that hone tune writes beside a server's libraries."""

import pytest

from hone import Client, HoneError
from paths import HONE
from support import assert_matches_onnxruntime


def test_a_job_is_submitted_followed_and_fetched(cluster, model, tmp_path, monkeypatch):
    monkeypatch.setenv("HONE", str(HONE))
    cluster.start_server()
    client = Client(cluster.address)
    abandoned = client.submit(model, devices=["nowhere"])
    client.cancel(abandoned)
    with pytest.raises(HoneError, match="cancelled"):
        client.wait(abandoned)

    worker = cluster.start_worker()
    assert worker.device_class in [entry["name"] for entry in client.devices()]
    job = client.submit(model.read_bytes(), trials=4)
    assert client.wait(job)["devices"][0]["trials"] == 4
    assert_matches_onnxruntime(client.fetch(job, tmp_path / "out"), model)
    assert [entry["job"] for entry in client.jobs()] == [job, abandoned]

    cluster.client("tune", model, "-o", tmp_path / "a.so", "--report", tmp_path / "{device}.html")
    assert worker.device_class in (tmp_path / f"{worker.device_class}.html").read_text()
