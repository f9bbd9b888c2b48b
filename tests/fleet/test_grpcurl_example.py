"""examples/fleet_job.sh."""

import shutil

import pytest

from example_commands import PATH, Examples
from support import assert_matches_onnxruntime


@pytest.mark.skipif(not shutil.which("grpcurl", path=PATH), reason="no grpcurl: docs/install.md")
def test_a_job_needs_only_grpcurl(cluster, tmp_path):
    examples = Examples(tmp_path)
    cluster.start_server()
    worker = cluster.start_worker()
    lines = examples.run(
        "fleet_job.sh",
        lambda command: "BUDGET_SECONDS=1 " + command.replace("127.0.0.1:7070", cluster.address),
    )
    library = f"libraries/{worker.device_class}/model.so"
    assert lines[-1] == f"Wrote {library}"
    assert "model_model" in (examples.folder / library).with_suffix(".h").read_text()
    assert_matches_onnxruntime(examples.folder / library, examples.folder / "models/net.onnx")
