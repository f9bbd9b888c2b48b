"""Three workloads as TVM sees them, and MetaSchedule's search of them."""

import json
import os
import sys
import time
import types
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from numpy.typing import NDArray
from tvm import te, topi
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock


@dataclass(frozen=True)
class Workload:
    """Channels come last, and a window is padded so that the image keeps its size."""

    name: str
    data: tuple[int, ...]
    weights: tuple[int, ...]

    @property
    def result(self) -> tuple[int, ...]:
        return (*self.data[:-1], self.weights[-1])


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("convolution", (1, 28, 28, 128), (3, 3, 128, 128)),
        Workload("depthwise", (1, 56, 56, 144), (3, 3, 144)),
        Workload("product", (128, 768), (768, 768)),
    )
}


def _function(workload: Workload) -> Any:
    x, w = te.placeholder(workload.data, name="x"), te.placeholder(workload.weights, name="w")
    k = te.reduce_axis((0, workload.data[-1]), "k")
    # MetaSchedule may pack the weights beforehand, as Hone does.
    options = {"name": "y", "attrs": {"layout_free_placeholders": [w]}}
    if workload.name == "product":
        y = te.compute(workload.result, lambda i, j: te.sum(x[i, k] * w[k, j], k), **options)
        return te.create_prim_func([x, w, y])
    padded = topi.nn.pad(x, (0, 1, 1, 0))
    r, s = te.reduce_axis((0, 3), "r"), te.reduce_axis((0, 3), "s")

    def term(n: Any, i: Any, j: Any, c: Any) -> Any:
        if workload.name == "depthwise":
            return te.sum(padded[n, i + r, j + s, c] * w[r, s, c], [r, s])
        return te.sum(padded[n, i + r, j + s, k] * w[r, s, k, c], [r, s, k])

    return te.create_prim_func([x, w, te.compute(workload.result, term, **options)])


def _target() -> Any:
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    return tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": cores()})


def cores() -> int:
    return len(os.sched_getaffinity(0))


def search(workload: Workload, seconds: float, folder: Path) -> None:
    """Searches with MetaSchedule's defaults, to the end of the batch in which time runs out."""
    batches: list[dict[str, float]] = []

    @derived_object
    class Deadline(ms.measure_callback.PyMeasureCallback):
        def apply(self, _scheduler: Any, _task: int, _made: Any, _built: Any, runs: Any) -> None:
            times = [np.mean([float(x) for x in run.run_secs]) for run in runs if run.run_secs]
            batches.append(
                {
                    "seconds": time.monotonic() - start,
                    "trials": len(runs),
                    "failed": len(runs) - len(times),
                    "best_seconds": float(min(times, default=np.inf)),
                }
            )
            if batches[-1]["seconds"] >= seconds:
                raise TimeoutError

    def build(module: Any, target: Any, _parameters: Any) -> Any:
        # The default also registers every tensor intrinsic, anew for each batch. None is used.
        from tvm.driver import build
        from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

        return build(RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module), target)

    # These would take most of a minute to register.
    for other in ("cuda", "rocm", "hexagon", "riscv_cpu", "arm_cpu"):
        sys.modules[f"tvm.s_tir.tensor_intrin.{other}"] = types.ModuleType(other)
    builder = ms.builder.LocalBuilder(max_workers=cores(), f_build=build)
    start = time.monotonic()
    try:
        ms.tune_tir(
            _function(workload),
            _target(),
            str(folder),
            max_trials_global=1_000_000,
            builder=builder,
            measure_callbacks=[*ms.MeasureCallback.create("default"), Deadline()],
            num_tuning_cores=cores(),
            seed=1,
        )
    except (TimeoutError, RuntimeError):  # TVM may pass on the one as the other.
        if not batches or batches[-1]["seconds"] < seconds:
            raise
    (folder / "batches.json").write_text(json.dumps(batches))


class Best:
    """The fastest schedule of a finished search."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        database = ms.database.JSONDatabase(work_dir=str(folder))
        self._module = ms.tir_integration.compile_tir(database, _function(workload), _target()).mod
        self._result = tvm.runtime.tensor(np.zeros(workload.result, np.float32))

    def result(self, data: NDArray[np.float32], weights: NDArray[np.float32]) -> NDArray[Any]:
        built = tvm.driver.build(self._module, _target())
        built["main"](tvm.runtime.tensor(data), tvm.runtime.tensor(weights), self._result)
        return self._result.numpy()

    def runner(self) -> Any:
        """Runs without the packing of the weights, and so on made-up operands."""
        module = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(self._module)
        rng = np.random.default_rng(0)
        operands = [
            tvm.runtime.tensor(rng.standard_normal([int(x) for x in info.shape], np.float32))
            for info in ms.arg_info.ArgInfo.from_prim_func(module["main"])
        ]
        function = tvm.driver.build(module, _target())["main"]
        return lambda: function(*operands)
