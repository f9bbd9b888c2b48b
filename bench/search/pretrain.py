"""Times schedules of generated subgraphs, and trains the cost model that ships in Hone."""

import os
import tempfile
import time
from pathlib import Path

import onnx

from generated_models import generate
from programs import HAS_AVX512, parser, tables
from suite import ROOT

# By the model's file, the targets that teach it.
TARGETS = {
    "pretrained": ["x86-64-v3", "znver3", "x86-64-v2", "znver3", "x86-64-v3"],
    "pretrained_avx512": ["host", "host", "x86-64-v4"],
}
SECONDS_FOR_A_MODEL = 50
# The second round also times the first one's favourites, where its errors matter most.
ROUNDS = 2


def main() -> None:
    options = parser("pretrain", __doc__)
    add = options.add_argument
    add("--minutes", type=float, default=25, help="of measuring; 0 only trains (default: 25)")
    add("--file", choices=TARGETS, default="pretrained", help="which model (default: pretrained)")
    add("--targets", nargs="+", help="taken in turn (default: those that the model serves)")
    add("--output", type=Path, help="default: the model's file in the source")
    add("--extend", action="store_true", help="add trees to it, and keep other CPUs' lessons")
    arguments = options.parse_args()
    if arguments.file == "pretrained_avx512" and not HAS_AVX512:
        options.error("that model needs a CPU with AVX-512")
    shipped = ROOT / f"compiler/cpu/cost/{arguments.file}.model"
    out = arguments.out / arguments.file
    targets = arguments.targets or TARGETS[arguments.file]
    out.mkdir(parents=True, exist_ok=True)

    def train(output: Path) -> str:
        lessons = [f"--table={table}" for table in sorted(out.glob("lessons-*.db"))]
        earlier = ["--from", shipped] if arguments.extend else []
        return tables("train", *lessons, *earlier, "-o", output)

    seed = max((int(table.stem.partition("-")[2]) + 1 for table in out.glob("*.db")), default=0)
    guide = out / "guide.model"
    # An empty file is an untrained model.
    guide.write_bytes(shipped.read_bytes() if arguments.extend else b"")
    for done in range(ROUNDS if arguments.minutes > 0 else 0):
        if done > 0:
            train(guide)
        end = time.monotonic() + 60 * arguments.minutes / ROUNDS
        while (left := end - time.monotonic()) > 0:
            with tempfile.NamedTemporaryFile(suffix=".onnx") as model:
                onnx.save(generate(seed), model.name)
                tables(
                    "lessons",
                    model.name,
                    f"--table={out}/lessons-{seed}.db",
                    f"--pretrained={guide}",
                    f"--target={targets[seed % len(targets)]}",
                    f"--threads={len(os.sched_getaffinity(0)) if seed % 2 == 1 else 1}",
                    f"--budget={min(left, SECONDS_FOR_A_MODEL):.3f}s",
                )
            seed += 1
    print(train(arguments.output or shipped), end="")


if __name__ == "__main__":
    main()
