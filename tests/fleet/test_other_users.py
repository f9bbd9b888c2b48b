"""A server without tokens, on a machine that it shares with another user."""

import contextlib
import os
import socket
import stat
import tempfile
import urllib.error

import pytest
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from cluster import hone
from test_fleet_access import code_of

OTHER = 54321
# It keeps the right to read the program and the test's folder, wherever they are.
AS_OTHER = (
    "setpriv",
    f"--reuid={OTHER}",
    "--inh-caps=+dac_override",
    "--ambient-caps=+dac_override",
)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")


@contextlib.contextmanager
def as_other():
    os.seteuid(OTHER)
    try:
        yield
    finally:
        os.seteuid(0)


@needs_root
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_every_door_but_health_is_shut_to_another_user(cluster, host):
    cluster.address = f"{host}:0"
    cluster.start_server("--http", f"{host}:0")
    with cluster.channel() as channel:
        reflection = ProtoReflectionDescriptorDatabase(channel)
        pool = DescriptorPool(reflection)
        paths = [
            f"/{service}/{method.name}"
            for service in reflection.get_services()
            for method in pool.FindServiceByName(service).methods
            if service != "grpc.health.v1.Health"
        ]
    assert {"/hone.v1.Fleet/DeleteJob", "/hone.v1.Leases/TakeLease"} < set(paths)
    assert "hone_stored_bytes" in cluster.get("/metrics")

    with as_other(), cluster.channel() as channel:
        assert {code_of(channel, path, None) for path in paths} == {"PERMISSION_DENIED"}
        assert code_of(channel, "/grpc.health.v1.Health/Check", None) == "OK"
        for page in ("/", "/job?id=1", "/metrics"):
            with pytest.raises(urllib.error.HTTPError, match="403"):
                cluster.get(page)
        assert cluster.get("/healthz") == "ok\n"
    for command in (("jobs", "list"), ("worker",)):
        assert "only the user" in cluster.client(*command, wrapper=AS_OTHER, status=1).stderr


@needs_root
def test_any_user_needs_no_flag_for_their_own_server(cluster, model):
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, OTHER, OTHER)
        cluster.cache = f"{home}/cache.db"
        cluster.start_server(wrapper=AS_OTHER)
        cluster.start_worker(wrapper=AS_OTHER)
        cluster.client("tune", model, "-o", f"{home}/a.so", "--trials", 2, wrapper=AS_OTHER)
        assert os.path.exists(f"{home}/a.so")
        assert "only the user" in cluster.client("jobs", "list", "--insecure", status=1).stderr
        cluster.close()


@needs_root
def test_tokens_let_another_user_in(cluster):
    cluster.start_guarded(tls=False)
    cluster.client("jobs", "list", "--token-file", cluster.folder / "client", wrapper=AS_OTHER)


@needs_root
def test_nothing_is_sent_to_another_users_port(cluster, model):
    with as_other(), socket.create_server(("127.0.0.1", 0)) as squatter:
        address = f"127.0.0.1:{squatter.getsockname()[1]}"
        for command in (("tune", model, "-o", cluster.folder / "a.so"), ("worker",)):
            os.seteuid(0)
            client = cluster.start(*command, "--server", address)
            os.seteuid(OTHER)
            connection, _ = squatter.accept()
            with connection:
                assert connection.recv(1) == b""
            os.seteuid(0)
            assert client.wait() == 1
            assert f"another user (uid {OTHER})" in client.log.read_text()


@needs_root
def test_a_worker_checks_again_who_has_the_port_after_a_restart(cluster):
    cluster.start_server()
    worker = cluster.start_worker()
    cluster.server.end()
    cluster.cache = cluster.folder / "other/cache.db"
    cluster.start_server("--insecure", wrapper=AS_OTHER)
    assert worker.wait() == 1
    assert "another user" in worker.log.read_text()
    assert cluster.json("devices", "--insecure")["classes"] == []


def test_a_web_site_cannot_read_the_metrics_through_a_name_of_its_own(cluster):
    cluster.start_server("--http", "127.0.0.1:0")
    with pytest.raises(urllib.error.HTTPError, match="403"):
        cluster.open("/metrics", headers={"Host": "site.example"})


def test_the_state_is_private_even_if_it_was_made_open(cluster, model):
    def open_paths():
        return [path for path in cluster.cache.parent.rglob("*") if path.stat().st_mode & 0o077]

    cluster.start_server()
    job = cluster.client("tune", model, "-o", "unused.so", "--detach").stdout.strip()
    assert open_paths() == []
    cluster.server.child.kill()  # leaves SQLite's log behind
    cluster.server.wait()
    for path in cluster.cache.parent.rglob("*"):
        path.chmod(stat.S_IMODE(path.stat().st_mode) | 0o055)
    assert len(open_paths()) >= 5
    cluster.start_server()
    assert open_paths() == []
    assert model.name in cluster.client("jobs", "show", job).stdout


@needs_root
def test_a_state_folder_of_another_users_is_refused(cluster):
    files = cluster.folder / "cache.db.files"
    files.mkdir()
    os.chown(files, OTHER, OTHER)
    flags = ("--listen", "127.0.0.1:0", "--cache", cluster.folder / "cache.db")
    assert "belongs to another user" in hone("server", *flags, status=1).stderr
