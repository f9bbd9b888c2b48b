"""Times SmolLM2-135M-Instruct's prompts and steps beside its peers. Start it through bench/run."""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hone
from decoder_files import REPOSITORY
from hone._peers import import_peer
from hone._program import find_program
from hone._timing import paired_ratios
from models import from_hub
from suite import ROOT, exporter

STEPS = 32
WINDOW, WINDOWS = 512, 4  # for the perplexity, which counts the second half of each

# Takes a conversation's next tokens, and gives their logits.
Step = Callable[[list[int]], Any]
Start = Callable[[], Step]


def fetch(kind: str, folder: Path) -> Path:
    if not any(folder.glob(f"{kind}/model.*")):
        script = Path(__file__).with_name("decoder_files.py")
        subprocess.run([exporter(), script, kind, folder / kind], check=True)
    return folder / kind


def feed_of(tokens: list[int], past: int, names: list[str]) -> dict[str, Any]:
    feed = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
    }
    return {name: value for name, value in feed.items() if name in names}


def with_hone(model: hone.Model) -> Start:
    context, names = model.context(), [port.name for port in model.inputs]

    def start() -> Step:
        context.reset()
        past = 0

        def step(tokens: list[int]) -> Any:
            nonlocal past
            past += len(tokens)
            return context(feed_of(tokens, past - len(tokens), names))[0]

        return step

    return start


def with_onnxruntime(folder: Path, threads: int) -> Start:
    runtime = import_peer("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    session = runtime.InferenceSession(folder / "model.onnx", options)
    names = [port.name for port in session.get_inputs()]
    pasts = [port.name.replace("present", "past_key_values") for port in session.get_outputs()[1:]]

    def start() -> Step:
        cache = dict.fromkeys(pasts, np.zeros((1, 3, 0, 64), np.float32))

        def step(tokens: list[int]) -> Any:
            logits, *presents = session.run(
                None, feed_of(tokens, cache[pasts[0]].shape[2], names) | cache
            )
            cache.update(zip(pasts, presents, strict=True))
            return logits[0]

        return step

    return start


def with_genai(folder: Path, threads: int) -> Start:
    """It updates its cache in place."""
    genai = import_peer("onnxruntime_genai")
    config = genai.Config(str(folder))
    options = {"session_options": {"intra_op_num_threads": threads}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(max_length=2048, past_present_share_buffer=True)

    def start() -> Step:
        generator = genai.Generator(model, parameters)

        def step(tokens: list[int]) -> Any:
            generator.append_tokens(np.array(tokens, np.int32))
            return generator.get_logits()[0]

        return step

    return start


def converse(start: Start, prompt: list[int]) -> tuple[float, float, list[int]]:
    """The seconds of the prompt and of a step, and the greedy tokens."""
    step, seconds = start(), []
    tokens: list[int] = []
    for given in (prompt, *[None] * STEPS):
        before = time.perf_counter()
        logits = step(given or tokens[-1:])
        seconds.append(time.perf_counter() - before)
        tokens.append(int(logits[-1].argmax()))
    return seconds[0], statistics.median(seconds[1:]), tokens


def perplexity(start: Start, text: list[int]) -> float:
    losses = []
    for window in np.reshape(text[: WINDOW * WINDOWS], (WINDOWS, WINDOW)):
        logits = start()(window.tolist())[WINDOW // 2 : -1].astype(np.float64)
        wanted = logits[np.arange(len(logits)), window[WINDOW // 2 + 1 :]]
        losses.append(np.log(np.exp(logits).sum(axis=1)) - wanted)
    return float(np.exp(np.mean(losses)))


class Llama:
    """llama.cpp on the model in Q4_0. A build without AVX2, as conda-forge has, is no fair peer."""

    def __init__(self, programs: Path, folder: Path) -> None:
        self.programs, self.file = programs, fetch("gguf", folder) / "q4_0.gguf"
        if not self.file.exists():
            source = self.file.with_name("model.gguf")
            subprocess.run([programs / "llama-quantize", source, self.file, "Q4_0"], check=True)

    def run(self, program: str, *words: object) -> subprocess.CompletedProcess[str]:
        command = [str(word) for word in (self.programs / program, "-m", self.file, *words)]
        return subprocess.run(command, check=True, capture_output=True, text=True)

    def seconds(self, context: int, threads: int) -> tuple[float, float]:
        """Its prompt computes only the last token's logits."""
        words = "-npp", context, "-ntg", STEPS, "-npl", 1, "-c", 2048, "--output-format", "jsonl"
        report = self.run("llama-batched-bench", "-t", threads, "-tb", threads, *words).stdout
        times = json.loads(report[report.index("{") :].splitlines()[0])
        return times["t_pp"], times["t_tg"] / STEPS

    def perplexity(self, text: Path) -> float:
        log = self.run("llama-perplexity", "-f", text, "-c", WINDOW, "--chunks", WINDOWS)
        return float(re.findall(r"PPL = ([\d.]+)", log.stdout + log.stderr)[0])


def race(
    starts: dict[str, Start], llama: Llama | None, prompt: list[int], threads: int, rounds: int
) -> None:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in starts}
    tokens = {}
    for _ in range(rounds):
        for name, start in starts.items():
            first, later, tokens[name] = converse(start, prompt)
            times[name].append((first, later))
        if llama:
            times.setdefault("llama.cpp", []).append(llama.seconds(len(prompt), threads))
    for name, own in times.items():
        cells = []
        for part, ours in zip(
            zip(*own, strict=True), zip(*times["Hone"], strict=True), strict=True
        ):
            ratio = statistics.median(paired_ratios(part, ours))
            cells.append(f"{1e3 * statistics.median(part):.1f} ms, {ratio:.2f}x")
        same = f"; same tokens: {tokens[name] == tokens['Hone']}" if name in tokens else ""
        print(
            f"  {len(prompt)} tokens, {name}: prompt {cells[0]}; step {cells[1]}{same}", flush=True
        )


def build(folder: Path, threads: int, arguments: argparse.Namespace) -> hone.Model:
    library = arguments.out / f"smollm2-{folder.name}-{threads}t.so"
    words = ["compile"] if arguments.compile_only else ["tune", "--budget", arguments.budget]
    words += [
        folder / "model.onnx",
        "-o",
        library,
        f"--threads={threads}",
        *arguments.flags.split(),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        words += ["--state=past_key_values.*=present.*", f"--cache={scratch}/cache.db", "--json"]
        subprocess.check_output([find_program(), *words])
    return hone.load(library, shared=True)


def main() -> None:
    import tokenizers

    parser = argparse.ArgumentParser(prog="bench/run decoders", description=__doc__)
    add = parser.add_argument
    add("kinds", nargs="*", metavar="FILE", help="pytorch, fp32 or int4 (default: all)")
    add("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 2")
    add("--contexts", type=int, nargs="+", default=[200, 1500], help="default: 200 1500")
    add("--budget", default="60s", help="for each file and thread count (default: 60s)")
    add("--compile-only", action="store_true", help="use hone compile in place of hone tune")
    add("--flags", default="", help="more flags for hone, as in --flags='--precision int4'")
    add("--rounds", type=int, default=5, help="conversations of each runtime (default: 5)")
    add("--llama", type=Path, default=shutil.which("llama-quantize"), help="llama-quantize's path")
    add("--no-perplexity", action="store_true", help="only time")
    add("--models", type=Path, default=ROOT / "build-bench/models", help="where models are kept")
    add("--out", type=Path, default=ROOT / "build-bench", help="for libraries")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    licence = Path("/usr/share/common-licenses/Apache-2.0").read_text()
    licence += Path("/usr/share/common-licenses/MPL-2.0").read_text()
    text_file = arguments.out / "decoder-text.txt"
    text_file.write_text(" ".join(licence.split()))
    tokenizer = tokenizers.Tokenizer.from_file(from_hub(REPOSITORY, "tokenizer.json")()).compile()
    text = list(tokenizer.encode(text_file.read_text(), padding=None).ids)

    files = arguments.models / "smollm2"
    for kind in arguments.kinds or ["pytorch", "fp32", "int4"]:
        folder = fetch(kind, files)
        llama = Llama(arguments.llama.parent, files) if arguments.llama and kind == "int4" else None
        for threads in arguments.threads:
            starts = {
                "Hone": with_hone(build(folder, threads, arguments)),
                "ONNX Runtime": with_onnxruntime(folder, threads),
            }
            if kind == "int4":
                starts["onnxruntime-genai"] = with_genai(folder, threads)
            print(f"{kind}, {threads} threads. A ratio is the runtime's time over Hone's.")
            for context in arguments.contexts:
                race(starts, llama, text[:context], threads, arguments.rounds)
        if not arguments.no_perplexity:
            # onnxruntime-genai gives only the last logits, and its kernels are ONNX Runtime's.
            found = {name: perplexity(starts[name], text) for name in ("Hone", "ONNX Runtime")}
            found |= {"llama.cpp": llama.perplexity(text_file)} if llama else {}
            print("  perplexity:", ", ".join(f"{name} {x:.2f}" for name, x in found.items()))


if __name__ == "__main__":
    main()
