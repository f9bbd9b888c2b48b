"""Real servers, workers and clients, as processes on loopback."""

import json
import signal
import subprocess
import time
import urllib.request

import grpc
import onnx

from paths import HONE
from support import Layers

PATIENCE = 180  # seconds; only a broken test waits this long
CLIENT, WORKER, WRONG = "client-secret-0123", "worker-secret-0123", "unknown-secret-012"


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return result


def hone(*arguments, status=0, wrapper=()):
    result = subprocess.run(
        [*wrapper, HONE, *map(str, arguments)], capture_output=True, text=True, timeout=PATIENCE
    )
    assert result.returncode == status, result.stderr
    return result


def save_model(path, rows=24, seed=0, side_file=None):
    """About 25 kB. Other rows give other subgraphs; another seed, other weights."""
    net = Layers(seed)
    x = net.op("Tanh", net.dense(net.input(rows, 40, name="x"), 40, 56))
    net.write(path, net.op("Softmax", net.dense(x, 56, 72), out="y"))
    if side_file:
        onnx.save(onnx.load(path), path, save_as_external_data=True, location=side_file)
    return path


class Process:
    def __init__(self, log, *arguments, wrapper=()):
        self.log = log
        # Through a pipe, so that a limit on file sizes spares the log.
        with log.open("w") as file:
            self.tee = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
        self.child = subprocess.Popen(
            [*wrapper, HONE, *map(str, arguments)], stdout=subprocess.PIPE, stderr=self.tee.stdin
        )
        self.tee.stdin.close()

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        entries = [json.loads(line) for line in lines if line.startswith("{")]
        return [entry for entry in entries if entry["event"] == name]

    def wait_for_event(self, name):
        def found():
            assert self.tee.poll() is None or self.events(name), self.log.read_text()
            return self.events(name)

        return wait_for(found)[0]

    def wait(self):
        self.child.communicate(timeout=PATIENCE)
        self.tee.wait()
        return self.child.returncode

    def end(self, how=signal.SIGTERM):
        self.child.send_signal(how)
        self.child.send_signal(signal.SIGCONT)
        return self.wait()


class Cluster:
    """One server, which may be restarted, and any workers."""

    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "data/cache.db"
        self.address = "127.0.0.1:0"
        self.processes = []

    def start(self, *arguments, **options):
        log = self.folder / f"{len(self.processes)}-{arguments[0]}.log"
        self.processes.append(Process(log, *arguments, **options))
        return self.processes[-1]

    def start_server(self, *flags, **options):
        self.server = self.start(
            "server", "--listen", self.address, "--cache", self.cache, *flags, **options
        )
        listening = self.server.wait_for_event("listening")
        self.address, self.http = listening["address"], listening["http"]
        return self.server

    def start_guarded(self, tls):
        """A server with tokens. Gives the certificate, if there is one."""
        folder = self.folder
        (folder / "client").write_text(CLIENT + "\r\n")
        (folder / "worker").write_text(WORKER)
        flags = ["--client-token-file", folder / "client", "--worker-token-file", folder / "worker"]
        if tls:
            command = (
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                "-subj /CN=hone -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
            )
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
            flags += ["--tls-cert", folder / "cert.pem", "--tls-key", folder / "key.pem"]
        self.start_server("--http", "127.0.0.1:0", *flags)
        return folder / "cert.pem" if tls else None

    def start_worker(self, *flags, **options):
        threads = () if "opencl" in flags else ("--threads", 1)
        worker = self.start("worker", "--server", self.address, *threads, *flags, **options)
        worker.device_class = worker.wait_for_event("registered")["class"]
        return worker

    def client(self, *arguments, **options):
        return hone(*arguments, "--server", self.address, **options)

    def json(self, *arguments):
        return json.loads(self.client(*arguments, "--json").stdout)

    def channel(self, certificate=None):
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_reconnect_backoff_ms", 200)]
        if certificate:
            credentials = grpc.ssl_channel_credentials(certificate.read_bytes())
            return grpc.secure_channel(self.address, credentials, options)
        return grpc.insecure_channel(self.address, options)

    def open(self, path, token=None, tls=None, **request):
        opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
        )
        opener.addheaders = [("Authorization", f"Bearer {token}")] if token else []
        address = f"{'https' if tls else 'http'}://{self.http}{path}"
        return opener.open(urllib.request.Request(address, **request))

    def get(self, path, token=None, tls=None):
        return self.open(path, token, tls).read().decode()

    def close(self):
        """Whatever still runs must end cleanly, and no sanitizer may have complained."""
        running = [process for process in self.processes if process.child.returncode is None]
        statuses = {process.log.name: process.end() for process in reversed(running)}
        for process in self.processes:
            assert "Sanitizer" not in process.log.read_text(), process.log.read_text()
        assert not any(statuses.values()), statuses
