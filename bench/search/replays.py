"""Records tables of real timings at one thread, and replays the search on them."""

import argparse
import json
import statistics
from dataclasses import dataclass
from typing import Any

from programs import HAS_AVX512, hone, model_words, parser, tables
from results import Row, markdown

SIZE = 96
EARLIER_BUDGET = "30s"
WIDE, NARROW = ("x86-64-v4", "x86-64-v3") if HAS_AVX512 else ("x86-64-v3", "x86-64-v2")


@dataclass(frozen=True)
class Subject:
    model: str
    target: str = "host"

    def __str__(self) -> str:
        return self.model if self.target == "host" else f"{self.model}-{self.target}"


WHOLE_MODELS = [Subject("resnet50"), Subject("mobilenet_v2"), Subject("bert_base")]
AFTER = {
    Subject("resnet34"): Subject("resnet18"),
    Subject("bert_base_96"): Subject("bert_base"),
    Subject("resnet18", NARROW): Subject("resnet18", WIDE),
}


class Tables:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.out, self.models, self.seeds = arguments.out, arguments.models, arguments.seeds

    def words(self, subject: Subject) -> list[str]:
        return [*model_words(subject.model, self.models), "--threads=1", "--target", subject.target]

    def table(self, subject: Subject) -> str:
        return f"--table={self.out}/{subject}.db"

    def earlier(self, subject: Subject) -> str:
        """A cache in which the subject's forerunner was tuned."""
        cache, library = self.out / f"tuned-{AFTER[subject]}.db", self.out / "tuned.so"
        if not cache.exists():
            words = self.words(AFTER[subject])
            hone("tune", *words, "--budget", EARLIER_BUDGET, "--cache", cache, "-o", library)
        return f"--earlier={cache}"

    def record(self, subject: Subject) -> None:
        earlier = [self.earlier(subject)] if subject in AFTER else []
        tables("record", *self.words(subject), self.table(subject), f"--size={SIZE}", *earlier)

    def replay(self, command: str, subject: Subject, *flags: str) -> Any:
        words = [*self.words(subject), self.table(subject), f"--seeds={self.seeds}", *flags]
        return json.loads(tables(command, *words, "--json"))


def mean_regrets(subgraphs: list[Row], search: str, trials: list[int]) -> dict[str, str]:
    columns = zip(*(subgraph["regrets"][search] for subgraph in subgraphs), strict=True)
    means = map(statistics.mean, columns)
    return {f"{count} trials": f"{mean:.2%}" for count, mean in zip(trials, means, strict=True)}


def weigh_model(recorded: Tables) -> str:
    replays = [recorded.replay("search", subject) for subject in WHOLE_MODELS]
    subgraphs = list({row["key"]: row for one in replays for row in one["subgraphs"]}.values())
    rows = []
    for search in ("random", "cold", "pretrained"):
        rows.append({"Search": search} | mean_regrets(subgraphs, search, replays[0]["trials"]))
        if search != "random":
            correlation = statistics.mean(row["correlation"][search] for row in subgraphs)
            rows[-1]["Rank correlation"] = f"{correlation:.2f}"
    kinds = len({row["family"] for row in subgraphs})
    return f"Regret on {len(subgraphs)} subgraphs of {kinds} kinds\n\n{markdown(rows)}"


def weigh_warm_starts(recorded: Tables) -> str:
    rows = []
    for subject, forerunner in AFTER.items():
        replay = recorded.replay("search", subject, recorded.earlier(subject))
        for search in ("cold", "pretrained", "warm"):
            label = {"Case": f"{subject} after {forerunner}", "Search": search}
            rows.append(label | mean_regrets(replay["subgraphs"], search, replay["trials"]))
    return f"Regret with and without warm starts\n\n{markdown(rows)}"


PARTS = {"model": weigh_model, "warm": weigh_warm_starts}


def main() -> None:
    options = parser("replays", __doc__)
    options.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    options.add_argument("--seeds", type=int, default=20, help="default: 20")
    options.add_argument("--no-record", action="store_true", help="take the tables as they are")
    arguments = options.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    recorded = Tables(arguments)
    for subject in [] if arguments.no_record else dict.fromkeys([*WHOLE_MODELS, *AFTER]):
        recorded.record(subject)
    for part in arguments.parts:
        print(PARTS[part](recorded), flush=True)


if __name__ == "__main__":
    main()
