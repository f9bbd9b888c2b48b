"""Adds the hone program to the Python package. pyproject.toml has the rest."""

import shutil
import subprocess
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithProgram(build_py):
    def run(self) -> None:
        # Setuptools would keep the files of an earlier build.
        shutil.rmtree(self.build_lib, ignore_errors=True)
        super().run()
        subprocess.run(["scripts/build"], check=True)
        prefix = Path(self.build_lib, "hone").absolute()
        install = ["cmake", "--install", "build", "--component", "program", "--strip"]
        subprocess.run([*install, "--prefix", prefix], check=True)


setup(cmdclass={"build_py": BuildWithProgram})
