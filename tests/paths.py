"""Where the source is, and the program under test: $HONE, or else the one that was built."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[1]
HONE = Path(os.environ.get("HONE", ROOT / "build/bin/hone")).absolute()
# The folder of the stand-in for NVIDIA's driver.
EMULATOR = ROOT / "build/emulator"
