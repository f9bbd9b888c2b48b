"""Memory and start-up time, each measured in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from hone import load
from hone._peers import PEERS, hone_runner, import_peer
from models import MODELS


def _bytes(process: int | str, field: str) -> int:
    for line in Path(f"/proc/{process}/status").read_text().splitlines():
        if line.startswith(f"{field}:"):
            return 1024 * int(line.split()[1])
    return 0


def _resident_with_children(pid: int) -> int:
    try:
        lists = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children")]
        children = map(int, " ".join(lists).split())
        return _bytes(pid, "VmRSS") + sum(map(_resident_with_children, children))
    except OSError:  # It has just ended.
        return 0


def watch(command: list[str]) -> dict[str, Any]:
    """The command's JSON, with its wall time and the peak memory of it and its children."""
    with tempfile.TemporaryFile() as output:
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=output)
        peak = own_peak = 0
        while process.poll() is None:
            peak = max(peak, _resident_with_children(process.pid))
            own_peak = max(own_peak, _bytes(process.pid, "VmHWM"))
            time.sleep(0.1)
        if process.returncode != 0:
            raise subprocess.CalledProcessError(process.returncode, command)
        facts = {"seconds": time.monotonic() - start, "peak_bytes": max(peak, own_peak)}
        output.seek(0)
        return json.load(output) | facts


def of_runtime(runtime: str, file: Path, model: str, threads: int) -> dict[str, float]:
    """The better of two starts, so that the files are in the page cache."""
    command = [sys.executable, __file__, runtime, str(file), model, str(threads)]
    starts = [json.loads(subprocess.check_output(command)) for _ in range(2)]
    return min(starts, key=lambda start: start["first_result_seconds"])


def _start(runtime: str, file: Path, model: str, threads: int) -> dict[str, float]:
    """Neither figure includes the import of the runtime."""
    feed = MODELS[model].inputs()
    if runtime != "hone":
        import_peer(runtime)
    before = {field: _bytes(os.getpid(), field) for field in ("RssAnon", "VmRSS")}
    start = time.perf_counter()
    if runtime == "hone":
        run = hone_runner(load(file, threads=threads, shared=True), feed)
    else:
        run = PEERS[runtime](file, feed, threads, fix_sizes=False)
    run()
    seconds = time.perf_counter() - start
    run()
    return {
        "first_result_seconds": seconds,
        "private_bytes": _bytes(os.getpid(), "RssAnon") - before["RssAnon"],
        "resident_bytes": _bytes(os.getpid(), "VmRSS") - before["VmRSS"],
    }


if __name__ == "__main__":
    print(json.dumps(_start(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]))))
