"""Recall@5 on each shared set, through import and search with default settings, beside other methods.

    python -m benchmarks.recall [SET...] [--methods METHOD...] [--cache DIR]

The S3 Vectors back ends run against the test server, whose search is exact. `mem0` needs the `eval` extra.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.recall import sets
from benchmarks.recall.methods import METHODS

SETS = {
    "locomo-fitted": lambda: sets.locomo()[:3],
    "locomo": lambda: sets.locomo()[3:],
    "locomo-dated": lambda: sets.locomo(dated=True)[3:],
    "tatqa": sets.tatqa,
    "tatqa-pages": sets.tatqa_pages,
    "filings": sets.filing_pages,
    "filings-analyst": partial(sets.filing_pages, in_analysts_words=True),
    "life-fitted": lambda: [sets.life("fitted")],
    "life": lambda: [sets.life("held_out")],
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
parser.add_argument("--methods", nargs="+", choices=METHODS, default=["minilm", "e5", "bm25", "mem0", "perdure"])
parser.add_argument("--cache", type=Path, help="keep embeddings here between runs")
options = parser.parse_args()
if unknown := set(options.sets) - SETS.keys():
    parser.error(f"there is no set {unknown.pop()}")
with tempfile.TemporaryDirectory() as scratch:
    print(f"{'':16}{'questions':>10}", *(f"{name:>12}" for name in options.methods))
    for name in options.sets or SETS:
        corpora, depth = SETS[name](), 1 if name.startswith("life") else 5  # In a life, only the first result counts.
        print(f"{name:16}{sum(len(corpus.questions) for corpus in corpora):10}", end="")
        for method in options.methods:
            recalls = []
            for corpus in corpora:
                with METHODS[method](corpus.lines, options.cache or Path(scratch)) as search:
                    recalls += [question.recall(search(question.text)[:depth]) for question in corpus.questions]
            print(f"{mean(recalls):13.3f}", end="", flush=True)
        print()
