"""Low precision with a server: what is built, and what the workers get to see."""

import numpy as np

import hone as package
from api import Client, PretendWorker
from hone._timing import relative_error
from nets import Net, f32, i64
from support import Layers, run_onnxruntime


def test_a_bound_holds_when_workers_do_the_timing(cluster, tmp_path):
    net = Layers()
    x = net.op("Relu", net.dense(net.input(64, 512, name="x"), 512, 512))
    path = net.write(tmp_path / "net.onnx", net.dense(x, 512, 512))
    (tmp_path / "samples").mkdir()
    for k in range(6):
        np.savez(tmp_path / f"samples/{k}.npz", x=net.normal(64, 512))
    cluster.start_server()
    cluster.start_worker()
    flags = "--samples", tmp_path / "samples", "--max-error", 0.05, "--trials", 4
    cluster.client("tune", path, "-o", tmp_path / "net.so", *flags)
    model = package.load(tmp_path / "net.so")
    assert model.info["error"] <= model.info["max_error"] == 0.05
    error = relative_error(list(model.run(net.feed).values()), run_onnxruntime(path, net.feed))
    assert error <= 1.5 * model.info["error"] + 1e-5


class CuriousWorker(PretendWorker):
    seen = b""

    def measure(self, request):
        self.seen += request.SerializeToString()
        return super().measure(request)


def test_workers_get_indices_but_no_small_integer_weights(cluster, tmp_path):
    net = Net()
    weights = net.rng.integers(-128, 128, (8, 8)).astype(np.int8)
    bias = net.rng.integers(-9999, 9999, 8).astype(np.int32)
    indices = i64([5, 1, 7, 7, 2, 0])
    x = net.op("QuantizeLinear", net.input(4, 8), f32(0.03), np.uint8(128))
    sums = net.op("Add", net.op("MatMulInteger", x, weights), bias)
    path = net.outputs(net.op("Gather", sums, indices, axis=1)).save(tmp_path)
    cluster.start_server()
    client = Client(cluster)
    with CuriousWorker(cluster) as worker:
        client.succeed(client.submit(path, trials=8))
    assert indices.tobytes() in worker.seen
    for secret in weights, weights.T, bias:
        assert secret.tobytes()[:8] not in worker.seen
