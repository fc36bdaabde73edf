"""How far consolidation shrinks memory with no model, and what search still finds afterwards.

    python -m benchmarks.consolidation [--releases DIR] [--locomo FILE]

Tokens are those of active memories. A fact counts as found if its whole sentence is in one of the top 5 results.
"""

import argparse
import json
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from statistics import mean

from benchmarks.recall.sets import turns
from perdure.equity.release.document import parse_document
from perdure.memory import text
from perdure.memory.config import open_memory
from perdure.memory.record import Draft, Scope
from perdure.memory.service import Memory
from perdure.memory.stats import stats_of
from perdure.store.database import Database
from tests.support.episodes import consolidate, episodes

# A query, and the sentences that answer it.
Question = tuple[str, list[str]]
Case = tuple[list[Draft], list[Question], datetime]

_LONG_AFTER = datetime(2027, 1, 1, tzinfo=UTC)


def generated(seed: int) -> Case:
    """Twenty tickers, every weekday of a year, ten facts each. The last days are too new to be summarised."""
    draw = random.Random(seed)
    years = [episodes("".join(draw.sample("BCDFGHKLMNPRSTVZ", 4)), 366, 10) for _ in range(20)]
    questions = [(fact.question, [fact.sentence]) for _, planted in years for fact in planted]
    return [draft for drafts, _ in years for draft in drafts], questions, datetime(2025, 1, 8, tzinfo=UTC)


def paragraphs(folder: Path) -> Iterator[Draft]:
    """The prose of earnings releases named TICKER-YYYY-MM-DD.htm."""
    for path in sorted(folder.glob("*.htm")):
        ticker, day = path.stem.split("-", 1)
        for number, block in enumerate(parse_document(path.read_bytes(), path.name)):
            if isinstance(block, str) and len(block.split()) >= 8:
                when = datetime.fromisoformat(day).replace(tzinfo=UTC)
                fields = {"ticker": ticker, "source": path.name, "known_at": when}
                yield Draft(id=f"{path.stem}/{number}", text=block, origin="primary", **fields)


def releases(folder: Path) -> Case:
    """Each sentence that has a dollar amount is looked for by its own words, less its figures, and its month."""
    drafts = list(paragraphs(folder))
    questions = [
        (f"{draft.ticker} {draft.known_at:%B %Y}: {re.sub(r'[$0-9.,%]+', '', sentence)}", [sentence])
        for draft in drafts
        for sentence in text.sentences(draft.text)
        if re.search(r"\$\d", sentence)
    ]
    return drafts, questions, _LONG_AFTER


def conversations(file: Path) -> Iterator[Case]:
    """An evidence turn counts if its longest sentence is found."""
    for sample in json.loads(file.read_text()):
        lines = {line["id"]: line for line in turns(sample["conversation"], dated=True)}
        drafts = [Draft(id=r["id"], text=r["text"], thread=r["thread"], known_at=r["time"]) for r in lines.values()]
        longest = {key: max(text.sentences(line["text"].split(": ", 1)[1]), key=len) for key, line in lines.items()}
        asked = [(qa, set(re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))) & lines.keys()) for qa in sample["qa"]]
        questions = [(qa["question"], [longest[k] for k in ids]) for qa, ids in asked if ids and qa["category"] <= 4]
        yield drafts, questions, _LONG_AFTER


def report(memory: Memory, name: str, cases: Sequence[Case]) -> None:
    tokens, recalls = [0, 0], [list[float](), list[float]()]
    for number, (drafts, questions, now) in enumerate(cases):
        scope = Scope(team_id=f"{name}-{number}")
        memory.add(scope, drafts)
        for after in (0, 1):
            if after:
                consolidate(memory, scope.team_id, now, None)
            tokens[after] += stats_of(memory.backend.of_team(scope.team_id), now).active_tokens
            for query, evidence in questions:
                found = "\n".join(hit.record.text for hit in memory.search(scope, query))
                recalls[after].append(mean(sentence in found for sentence in evidence))
    print(
        f"{name:10} {sum(len(case[0]) for case in cases):6,} memories  tokens {tokens[0]:,} -> {tokens[1]:,} "
        f"({tokens[0] / tokens[1]:.2f}x)  {len(recalls[0])} questions  recall@5 {mean(recalls[0]):.3f} -> "
        f"{mean(recalls[1]):.3f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--releases", type=Path, help="a folder of earnings releases")
    parser.add_argument("--locomo", type=Path, help="LoCoMo's JSON file")
    parser.add_argument("--cache", type=Path, help="keep embeddings here between runs")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = Database(Path(folder) / "store.db")
        memory = open_memory(None, database=database, cache_dir=options.cache or Path(folder))
        report(memory, "generated", [generated(options.seed)])
        if options.releases:
            report(memory, "releases", [releases(options.releases)])
        if options.locomo:
            report(memory, "locomo", list(conversations(options.locomo)))


if __name__ == "__main__":
    main()
