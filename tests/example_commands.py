"""Runs the commands of examples/README.md as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from paths import HONE, ROOT

PATH = os.pathsep.join(
    map(
        str,
        [HONE.parent, Path(sys.executable).parent, ROOT / "build/tools/bin", os.environ["PATH"]],
    )
)


class Examples:
    """A copy of the folder, with its models made."""

    def __init__(self, parent):
        self.folder = shutil.copytree(ROOT / "examples", parent / "the examples")
        self.run("make_models.py")

    def run(self, word, edit=lambda commands: commands):
        """Runs the one block of commands that has the word, and gives the lines that it prints."""
        blocks = re.findall(r"```sh\n(.*?)```", (self.folder / "README.md").read_text(), re.DOTALL)
        (commands,) = (block for block in blocks if word in block)
        settings = {"PATH": PATH, "PYTHONPATH": ROOT / "python", "HONE_CACHE": "cache.db"}
        result = subprocess.run(
            ["bash", "-euc", edit(commands)],
            cwd=self.folder,
            env=os.environ | settings,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.splitlines()
