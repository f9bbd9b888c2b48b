"""A CPU and an OpenCL device in one fleet."""

from support import assert_matches_onnxruntime


def test_one_job_gives_a_right_library_for_each(cluster, model, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "pocl.icd")
    cluster.start_server()
    workers = [cluster.start_worker(), cluster.start_worker("--target", "opencl")]
    outputs = (
        "-o",
        tmp_path / "{device}/net.so",
        "--save-schedules",
        tmp_path / "{device}.schedules",
    )
    cluster.client("tune", model, *outputs, "--trials", 4)
    for worker in workers:
        assert_matches_onnxruntime(tmp_path / worker.device_class / "net.so", model)
    assert "codegen opencl" in (tmp_path / f"{workers[1].device_class}.schedules").read_text()
