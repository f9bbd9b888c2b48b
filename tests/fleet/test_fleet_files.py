"""What hone tune --server uploads, and what it writes."""

import os

from cluster import save_model
from support import assert_matches_onnxruntime


def test_a_side_file_is_uploaded_only_if_its_link_stays_with_the_model(cluster, tmp_path):
    snapshot, blobs = tmp_path / "snapshot", tmp_path / "blobs"
    snapshot.mkdir()
    blobs.mkdir()
    model = save_model(snapshot / "net.onnx", side_file="net.data")
    (snapshot / "net.data").symlink_to((snapshot / "net.data").rename(blobs / "1"))
    cluster.start_server()
    cluster.start_worker()
    command = ("tune", model, "-o", tmp_path / "net.so", "--trials", 2)
    assert "link out of the model's folder" in cluster.client(*command, status=2).stderr
    assert os.listdir(f"{cluster.cache}.files") == []

    model.symlink_to(model.rename(blobs / "2"))  # as in Hugging Face's cache
    cluster.client(*command)
    assert_matches_onnxruntime(tmp_path / "net.so", save_model(tmp_path / "whole.onnx"))


def test_results_replace_neither_a_hand_written_header_nor_each_other(cluster, model, tmp_path):
    cluster.start_server()
    cluster.start_worker()
    tune = ("tune", model, "-o", tmp_path / "net.so", "--trials", 2)
    refused = cluster.client(*tune, "--report", tmp_path / "net.so", status=2)
    assert "another output" in refused.stderr
    job = cluster.json(*tune)["job"]
    (tmp_path / "mine.h").write_text("int mine(void);\n")
    refused = cluster.client("jobs", "fetch", job, "-o", tmp_path / "mine.so", status=2)
    assert "Hone did not write" in refused.stderr
    assert (tmp_path / "mine.h").read_text() == "int mine(void);\n"
