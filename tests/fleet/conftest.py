import atexit
import shutil
import tempfile

import pytest
from grpc_tools import protoc

import hone
from cluster import Cluster, save_model
from paths import ROOT

# The tests' client is what any user can generate.
generated = tempfile.mkdtemp()
atexit.register(shutil.rmtree, generated)
outputs = [f"--python_out={generated}", f"--grpc_python_out={generated}"]
assert protoc.main(["", f"-I{ROOT}/proto", *outputs, *map(str, ROOT.glob("proto/hone/v1/*"))]) == 0
hone.__path__.append(f"{generated}/hone")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name in ("HONE_TOKEN", "HONE_TLS_CA", "HONE_CLIENT_TOKEN", "HONE_WORKER_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    cluster = Cluster(tmp_path)
    yield cluster
    cluster.close()


@pytest.fixture
def model(tmp_path):
    return save_model(tmp_path / "dense.onnx")
