"""Tokens and TLS, for every method that the server's own descriptors list."""

import ssl
import urllib.error

import grpc
import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from cluster import CLIENT, WORKER, WRONG, hone


def bearer(token):
    return [("authorization", f"Bearer {token}")] if token else []


def code_of(channel, path, token):
    """With one empty request, which suits every kind of method."""
    try:
        list(channel.stream_stream(path)(iter([b""]), metadata=bearer(token)))
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


class WithClientToken(grpc.StreamStreamClientInterceptor):
    def intercept_stream_stream(self, proceed, details, requests):
        return proceed(details._replace(metadata=bearer(CLIENT)), requests)


@pytest.mark.parametrize("tls", [False, True])
def test_every_method_but_health_needs_the_token_of_its_role(cluster, tls):
    channel = cluster.channel(cluster.start_guarded(tls))
    reflection = ProtoReflectionDescriptorDatabase(
        grpc.intercept_channel(channel, WithClientToken())
    )
    pool = DescriptorPool(reflection)
    paths = [
        f"/{service}/{method.name}"
        for service in reflection.get_services()
        for method in pool.FindServiceByName(service).methods
        if service != "grpc.health.v1.Health"
    ]
    assert {"/hone.v1.Fleet/SubmitJob", "/hone.v1.Leases/TakeLease"} < set(paths)
    assert any("reflection" in path for path in paths)

    for path in paths:
        right, other = (WORKER, CLIENT) if "Leases" in path else (CLIENT, WORKER)
        codes = [code_of(channel, path, token) for token in (None, WRONG, other, right)]
        assert codes[:3] == ["UNAUTHENTICATED", "UNAUTHENTICATED", "PERMISSION_DENIED"], path
        assert codes[3] in ("OK", "INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"), path

    assert pool.FindServiceByName("grpc.health.v1.Health")
    health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    assert "secret" not in cluster.server.log.read_text()


def test_commands_use_tokens_and_tls_and_say_what_is_missing(cluster, monkeypatch):
    trust = ["--tls-ca", cluster.start_guarded(tls=True)]
    assert "--tls-ca" in cluster.client("devices", status=1).stderr
    assert "--token-file" in cluster.client("devices", *trust, status=1).stderr
    monkeypatch.setenv("HONE_TOKEN", CLIENT)
    assert "needs a worker token" in cluster.client("worker", *trust, status=1).stderr
    worker = cluster.start_worker(*trust, "--token-file", cluster.folder / "worker")
    assert worker.device_class in cluster.client("devices", *trust).stdout
    assert "secret" not in worker.log.read_text()


def test_metrics_follow_the_same_rules(cluster):
    tls = ssl.create_default_context(cafile=cluster.start_guarded(tls=True))
    for token, status in ((None, "401"), (WRONG, "401"), (WORKER, "403")):
        with pytest.raises(urllib.error.HTTPError, match=status):
            cluster.get("/metrics", token, tls)
    assert "hone_stored_bytes 0" in cluster.get("/metrics", CLIENT, tls)
    assert cluster.get("/healthz", tls=tls) == "ok\n"


def test_a_second_server_gets_neither_the_port_nor_the_files(cluster):
    cluster.start_server()
    other = cluster.folder / "other.db"
    on_port = hone("server", "--listen", cluster.address, "--cache", other, status=1)
    assert "cannot listen" in on_port.stderr
    on_files = hone("server", "--listen", "127.0.0.1:0", "--cache", cluster.cache, status=1)
    assert "another server" in on_files.stderr
