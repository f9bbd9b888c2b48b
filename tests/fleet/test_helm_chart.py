"""Which of the chart's pods may share a node."""

import shutil
import subprocess

import pytest
import yaml

from example_commands import PATH
from paths import ROOT

HELM = shutil.which("helm", path=PATH)


def avoids(pod, other):
    affinity = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    labels = other["metadata"]["labels"]
    return any(
        term["topologyKey"] == "kubernetes.io/hostname"
        and term["labelSelector"]["matchLabels"].items() <= labels.items()
        and all(
            (labels[rule["key"]] in rule["values"]) == (rule["operator"] == "In")
            for rule in term["labelSelector"].get("matchExpressions", [])
        )
        for term in affinity.get("requiredDuringSchedulingIgnoredDuringExecution", [])
    )


@pytest.mark.skipif(not HELM, reason="no helm: docs/install.md")
@pytest.mark.parametrize("workers_share", [False, True])
@pytest.mark.parametrize("server_shares", [False, True])
def test_pods_share_a_node_only_where_the_values_allow(workers_share, server_shares):
    command = [HELM, "template", "hone", ROOT / "deploy/helm/hone"]
    command += ["--set", "workersShareNodes=true"] * workers_share
    command += ["--set", "server.shareNodes=true"] * server_shares
    documents = {
        entry["kind"]: entry for entry in yaml.safe_load_all(subprocess.check_output(command))
    }
    server, worker = (documents[kind]["spec"]["template"] for kind in ("StatefulSet", "Deployment"))
    assert avoids(server, worker) == avoids(worker, server) == (not server_shares)
    assert avoids(worker, worker) == (not workers_share)


@pytest.mark.skipif(not HELM, reason="no helm: docs/install.md")
def test_a_pool_for_cuda_asks_for_a_gpu_and_names_no_threads():
    command = [HELM, "template", "hone", ROOT / "deploy/helm/hone", "--set", "pools.h.target=cuda"]
    documents = {
        entry["metadata"]["name"]: entry
        for entry in yaml.safe_load_all(subprocess.check_output(command))
    }
    for pool, gpus in ("h", "1"), ("default", None):
        (worker,) = documents[f"hone-worker-{pool}"]["spec"]["template"]["spec"]["containers"]
        assert worker["resources"]["limits"].get("nvidia.com/gpu") == gpus
        assert any(flag.startswith("--threads") for flag in worker["args"]) == (not gpus)
