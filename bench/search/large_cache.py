"""Times Hone's start with a cache of many trials, beside an empty one."""

import contextlib
import os
import shutil
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

from models import MODELS
from programs import hone, model_words, parser
from results import markdown

COMMANDS = {"compile": ["compile"], "tune --trials 1": ["tune", "--trials", "1"]}
# Each subgraph gets copies under other keys, and then goes. So each has hundreds of relatives to
# weigh, and there is neither an answer nor a saved cost model: the slowest start there is.
MULTIPLY = """
  CREATE TEMP TABLE copies AS WITH RECURSIVE numbers(n) AS (
    SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n * (SELECT count(*) FROM trials) < {trials}
  ) SELECT n * 100000 AS shift FROM numbers;
  INSERT INTO subgraphs SELECT id + shift, key || shift, family, extents, text
    FROM subgraphs, copies;
  INSERT INTO searches SELECT id + shift, subgraph + shift, device_class, codegen_version, chosen,
    ended, updated FROM searches, copies;
  INSERT INTO trials SELECT NULL, search + shift, schedule, outcome, seconds, message, noisy
    FROM copies CROSS JOIN trials;
  DELETE FROM trials WHERE search < 100000;
  DELETE FROM searches WHERE id < 100000;
  DELETE FROM subgraphs WHERE id < 100000;
  DELETE FROM derived;
"""


def main() -> None:
    options = parser("large_cache", __doc__)
    options.add_argument("--name", choices=MODELS, metavar="MODEL", default="mobilenet_v2")
    options.add_argument("--trials", type=int, default=500_000, help="default: 500000")
    options.add_argument("--rounds", type=int, default=3, help="default: 3")
    arguments = options.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    model = [*model_words(arguments.name, arguments.models), "-o", str(arguments.out / "model.so")]
    large = arguments.out / f"{arguments.name}-{arguments.trials}.db"
    if not large.exists():
        draft = large.with_suffix(".draft")
        hone("tune", *model, "--budget", "20s", "--cache", draft)
        with contextlib.closing(sqlite3.connect(draft)) as database:
            database.executescript(MULTIPLY.format(trials=arguments.trials))
        draft.rename(large)

    def seconds(words: list[str], start: Path | None) -> float:
        with tempfile.TemporaryDirectory() as scratch:
            cache = Path(scratch, "cache.db")
            if start is not None:
                shutil.copy(start, cache)
                with cache.open("rb") as copy:
                    os.fsync(copy)  # or Hone's first commit waits for that
            began = time.perf_counter()
            hone(*words, *model, "--cache", cache)
            return time.perf_counter() - began

    rows = []
    for label, words in COMMANDS.items():
        pairs = [(seconds(words, None), seconds(words, large)) for _ in range(arguments.rounds)]
        empty, full = map(statistics.median, zip(*pairs, strict=True))
        rows.append({"Command": label, "Empty, s": f"{empty:.2f}", "Large, s": f"{full:.2f}"})
    print(f"{arguments.trials} trials in {large.stat().st_size / 1e6:.0f} MB\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
