"""Runs programs.py with and without Hone: python check.py MODELS_FOLDER NAME...

It needs only the installed wheel, and the programs' own packages.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs.py")
TOLERANCE = 1e-3


def run(*words):
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def distance(ours, theirs):
    if isinstance(theirs, list):
        return max((distance(*pair) for pair in zip(ours, theirs, strict=True)), default=0)
    if isinstance(theirs, str):
        assert ours == theirs
        return 0
    return abs(ours - theirs)


def check(name, models):
    expected, _ = run(PROGRAMS, name, models)
    for is_first in (True, False):
        results, notes = run("-m", "hone", "run", PROGRAMS, name, models)
        assert re.search(r"Hone took ([1-9]) of \1 ", notes), notes
        assert "also loaded" not in notes, notes
        assert is_first or "compiling" not in notes, notes
        assert distance(results, expected) < TOLERANCE, distance(results, expected)
    print(f"{name}: on Hone, at most {distance(results, expected):.1e} from ONNX Runtime's results")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"HONE_CACHE": f"{folder}/cache.db", "ORT_DISABLE_TELEMETRY": "1"}
        for program in sys.argv[2:]:
            check(program, sys.argv[1])
