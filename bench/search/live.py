"""Compares short searches and `hone compile` with a long search, on the cores that it is given."""

import argparse
import json
import statistics
from pathlib import Path

from hone import load
from hone._peers import hone_runner
from hone._timing import paired_ratios, time_in_turns
from models import MODELS
from programs import hone, model_words, parser
from results import Row, markdown

LONG = "long"


class Runs:
    """One model's libraries. Those that the output folder has are kept."""

    def __init__(self, name: str, arguments: argparse.Namespace) -> None:
        self.name, self.out = name, arguments.out
        self.model = model_words(name, arguments.models)
        self.facts: dict[str, Row] = {}

    def path(self, run: str, suffix: str) -> Path:
        return self.out / f"{self.name}-{run}{suffix}"

    def build(self, run: str, *words: str) -> None:
        notes, cache = self.path(run, ".json"), self.path(run, ".db")
        if not notes.exists():
            for unfinished in self.out.glob(f"{cache.name}*"):
                unfinished.unlink()
            flags = ["-o", self.path(run, ".so"), "--cache", cache]
            notes.write_text(json.dumps(hone(*words, *self.model, *flags)))
        self.facts[run] = json.loads(notes.read_text())

    def over_long(self, rounds: int) -> dict[str, float]:
        feed = MODELS[self.name].inputs()
        runners = {run: hone_runner(load(self.path(run, ".so")), feed) for run in self.facts}
        seconds = time_in_turns(runners, rounds)
        return {
            run: statistics.median(paired_ratios(seconds[run], seconds[LONG])) for run in seconds
        }


def row_of(name: str, run: str, facts: Row, ratio: float) -> dict[str, str]:
    row = {"Model": name, "Run": run, "Over the long search": f"{ratio - 1:+.1%}"}
    if "trials" not in facts:
        return row
    return row | {
        "Trials": str(facts["trials"]),
        "Seconds": f"{facts['search_seconds']:.0f}",
        "Training and ranking": f"{facts['cost_model_seconds'] / facts['search_seconds']:.1%}",
        "Over the defaults": f"{facts['tuned_ms'] / facts['default_ms'] - 1:+.1%}",
    }


def main() -> None:
    options = parser("live", __doc__)
    add = options.add_argument
    add("--names", nargs="+", choices=MODELS, metavar="MODEL", default=["resnet50", "bert_base"])
    add("--long", default="10m", help="the long search's budget (default: 10m)")
    add("--short", default="30s", help="default: 30s")
    add("--runs", type=int, default=2, help="short searches (default: 2)")
    add("--rounds", type=int, default=24, help="paired timings (default: 24)")
    arguments = options.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    rows = []
    for name in arguments.names:
        runs = Runs(name, arguments)
        runs.build(LONG, "tune", "--budget", arguments.long, "--no-early-stop")
        for seed in range(1, arguments.runs + 1):
            runs.build(f"short-{seed}", "tune", "--budget", arguments.short, f"--seed={seed}")
        runs.build("compile", "compile")
        ratios = runs.over_long(arguments.rounds)
        rows += [row_of(name, run, facts, ratios[run]) for run, facts in runs.facts.items()]
    print(markdown(rows))


if __name__ == "__main__":
    main()
