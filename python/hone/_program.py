"""Runs the `hone` program."""

import codecs
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hone._native import HoneError


def find_program() -> str:
    bundled = Path(__file__).with_name("bin") / "hone"
    program = shutil.which(os.environ.get("HONE") or (bundled if bundled.exists() else "hone"))
    if program is None:
        raise HoneError(
            "the hone program was not found: install the hone-tuner wheel, which has it; or in "
            "Hone's source, run `scripts/build && sudo cmake --install build`; or set HONE to it"
        )
    return os.fspath(program)


def note(line: str) -> None:
    print(f"hone: {line}", file=sys.stderr, flush=True)


def flags(options: Mapping[str, Any]) -> list[str]:
    """`{"no_early_stop": True, "dim": ["a=1"]}` as `--no-early-stop --dim=a=1`."""
    words = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                words.append(flag if item is True else f"{flag}={item}")
    return words


def _read(descriptor: int) -> Iterator[str]:
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    try:
        while chunk := os.read(descriptor, 4096):
            yield decoder.decode(chunk).replace("\r\n", "\n")
    except OSError:  # A pseudo-terminal gives EIO once its other end has closed.
        return


def _end(child: subprocess.Popen[bytes]) -> None:
    """A second signal makes the program quit at once, and unlike a kill it leaves no files."""
    try:
        child.send_signal(signal.SIGINT)
        child.terminate()
        child.wait(timeout=5)
    except subprocess.TimeoutExpired:
        pass
    finally:
        child.kill()
        child.wait()


def run(words: list[str], *, progress: bool = False) -> dict[str, Any]:
    """Gives the command's JSON. Bad usage or input is a ValueError."""
    command = [find_program(), *words, "--json"]
    # The program draws its live bar only on a terminal. Notebooks can show one too.
    live = progress and (sys.stderr.isatty() or "ipykernel" in sys.modules)
    reader, writer = os.openpty() if live else os.pipe()
    messages = ""
    with tempfile.TemporaryFile() as output, open(reader, "rb"):
        with open(writer, "wb"):
            child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=writer
            )
        try:
            for text in _read(reader):
                messages += text
                if progress:
                    print(text, end="", file=sys.stderr, flush=True)
            status = child.wait()
        finally:
            _end(child)
        # A process that ignores SIGCHLD is told 0 whatever the status.
        if status == 0 and os.fstat(output.fileno()).st_size > 0:
            output.seek(0)
            return json.load(output)
    if status == 130:
        raise KeyboardInterrupt
    last = ("\n" + messages.replace("\x1b[K", "\n")).rpartition("\nhone: ")[2].strip()
    cause = last if status in (0, 1, 2) else f"hone ended with status {status}: {last}"
    raise (ValueError if status == 2 else HoneError)(cause)
