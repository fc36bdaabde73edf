"""The retrieval sets, each as lines for `memory import` and questions with the ids that answer them."""

import gzip
import json
import random
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from lxml import html

from tests.support.shared import SHARED

STATEMENTS, NOTES = 7, 10  # Pages of each report.
QUESTIONS_OF_A_PAGE = 2
_NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)
_REGISTRANT = re.compile(r"\W+(inc|corp|corporation|co|company)\W*$", re.IGNORECASE)
_PAGE_BREAK = re.compile(r"<hr[^>]*page-break-after[^>]*>")
_TAGGED = re.compile(
    r'<ix:non(?:Fraction|Numeric)[^>]* name="us-gaap:(\w+?)(?:Policy|Table|Disclosure)*(?:TextBlock)?"'
)
# Model-written, in an analyst's words and not the filing's. A page answers if it tags all of the concepts.
_ANALYSTS_QUESTIONS = {
    "How much capex did {company} have in FY{year}? Answer in USD millions, using the cash flow statement.": (
        "PaymentsToAcquirePropertyPlantAndEquipment",
    ),
    "Judging by its quick ratio for FY{year}, is {company} liquid enough? If that ratio is no use here, say why.": (
        "AssetsCurrent",
        "LiabilitiesCurrent",
    ),
    "Work out the FY{year} effective tax rate of {company}, as a percentage rounded to one decimal place.": (
        "IncomeTaxExpenseBenefit",
        "NetIncomeLoss",
    ),
    "You are an equity analyst with only the statements to go on. What was {company}'s operating margin in {year}?": (
        "OperatingIncomeLoss",
    ),
    "Did {company} hand cash back to shareholders through buybacks in FY{year}, and roughly how much?": (
        "PaymentsForRepurchaseOfCommonStock",
    ),
    "Which of operations, investing and financing brought in the most cash for {company} in FY{year}?": (
        "NetCashProvidedByUsedInInvestingActivities",
        "NetCashProvidedByUsedInFinancingActivities",
    ),
    "What is the year-end FY{year} net PP&E of {company}? Give it in USD billions, from the balance sheet.": (
        "PropertyPlantAndEquipmentNet",
    ),
    "Compute FY{year} days payable outstanding for {company}: 365 times average payables, over COGS. Round it.": (
        "AccountsPayableCurrent",
    ),
}


class Question(NamedTuple):
    text: str
    evidence: frozenset[str]
    needs_all: bool = True
    """If not, any one of them answers it."""

    def recall(self, found: list[str]) -> float:
        share = len(self.evidence.intersection(found)) / len(self.evidence)
        return share if self.needs_all else float(share > 0)


class Corpus(NamedTuple):
    """One team's memories."""

    lines: list[dict[str, str]]
    questions: list[Question]


def locomo(*, dated: bool = False) -> list[Corpus]:
    """Maharana et al., 2024; CC BY-NC 4.0. A memory is a turn, and a thread a session."""
    found = []
    for sample in json.loads((SHARED / "locomo" / "locomo-first5.json").read_text()):
        lines = list(turns(sample["conversation"], dated=dated))
        known = {line["id"] for line in lines}
        asked = [
            Question(each["question"], frozenset(re.findall(r"D\d+:\d+", " ".join(each["evidence"]))) & known)
            for each in sample["qa"]
            if each["category"] <= 4
        ]
        found.append(Corpus(lines, [each for each in asked if each.evidence]))
    return found


def tatqa() -> list[Corpus]:
    """Zhu et al., 2021; CC BY 4.0. A memory is a paragraph, and a thread its page."""
    lines, questions = [], []
    for number, page in enumerate(_tatqa_pages()):
        lines += [
            {"id": f"{number}/{each['order']}", "text": each["text"], "thread": str(number)}
            for each in page["paragraphs"]
        ]
        questions += [
            Question(each["question"], frozenset(f"{number}/{order}" for order in each["rel_paragraphs"]))
            for each in page["questions"]
            if each["answer_from"] == "text" and each["rel_paragraphs"]
        ]
    return [Corpus(lines, questions)]


def tatqa_pages() -> list[Corpus]:
    """The same pages whole, tables included, each with the first of its questions."""
    lines, questions = [], []
    for number, page in enumerate(_tatqa_pages()):
        rows = [" ".join(row) for row in page["table"]["table"]]
        lines.append({"id": str(number), "text": "\n".join([*(each["text"] for each in page["paragraphs"]), *rows])})
        questions.append(Question(page["questions"][0]["question"], frozenset([str(number)])))
    return [Corpus(lines, questions)]


def filing_pages(*, in_analysts_words: bool = False) -> list[Corpus]:
    """Whole pages of 10-Ks and 10-Qs, each under its filing's title.

    A question names a company, a year and an XBRL concept, and any page that tags that concept answers it.
    """
    lines, questions, analysts, chance = [], [], [], random.Random(0)
    for path in sorted((SHARED / "edgar" / "reports").iterdir()):
        source = gzip.decompress(path.read_bytes()).decode()
        name, year, form = (
            _cover_fact(source, fact) for fact in ("EntityRegistrantName", "DocumentFiscalYearFocus", "DocumentType")
        )
        company = _REGISTRANT.sub("", name).title()
        tagged = [page for page in _PAGE_BREAK.split(source)[1:] if _TAGGED.search(page)]
        # The statements come first, and the notes after them.
        chosen = tagged[:STATEMENTS] + chance.sample(tagged[STATEMENTS:], min(len(tagged) - STATEMENTS, NOTES))
        pages = {f"{path.name}/{number}": page for number, page in enumerate(chosen)}
        holders = defaultdict(set)
        for key, page in pages.items():
            lines.append({"id": key, "text": f"{company} {year} {form}\n{_plain(page)}"})
            for concept in _TAGGED.findall(page):
                holders[concept].add(key)
        for wording, needed in _ANALYSTS_QUESTIONS.items():
            if found := frozenset.intersection(*(frozenset(holders[concept]) for concept in needed)):
                analysts.append(Question(wording.format(company=company, year=year), found, needs_all=False))
        for page in pages.values():
            concepts = sorted(set(_TAGGED.findall(page)))
            for concept in chance.sample(concepts, min(len(concepts), QUESTIONS_OF_A_PAGE)):
                words = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", concept).lower()
                asked = f"What did {company} report for {words} in fiscal {year}?"
                questions.append(Question(asked, frozenset(holders[concept]), needs_all=False))
    return [Corpus(lines, analysts if in_analysts_words else list(dict.fromkeys(questions)))]


def turns(conversation: dict[str, Any], *, dated: bool) -> Iterator[dict[str, str]]:
    for session in filter(re.compile(r"session_\d+").fullmatch, conversation):
        when = datetime.strptime(conversation[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")  # noqa: DTZ007
        for turn in conversation[session]:
            line = {"id": turn["dia_id"], "text": f"{turn['speaker']}: {turn['text']}", "thread": session}
            yield line | ({"time": when.isoformat()} if dated else {})


def _tatqa_pages() -> Any:
    return json.loads(gzip.decompress((SHARED / "tatqa" / "dev.json.gz").read_bytes()))


def _cover_fact(source: str, name: str) -> str:
    found = re.search(rf'name="dei:{name}"[^>]*>(?:<[^>]+>)*([^<]+)', source)
    assert found, f"a report has no {name}"
    return found[1].strip()


def _plain(page: str) -> str:
    spaced = re.sub(r"</(?:tr|div|p)>", "\n", re.sub(r"</td>", " ", page))
    lines = html.fromstring(f"<div>{spaced}</div>").text_content().splitlines()
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))


def life(name: str, seed: int = 0) -> Corpus:
    """A year of one person's statements from lives.yaml, shuffled but for the order within each matter."""
    story, chance = yaml.safe_load(Path(__file__).with_name("lives.yaml").read_bytes())[name], random.Random(seed)
    matters = [*story["changes"].values(), *story["lasting"].values(), *([said] for said in story["other"])]
    hours = iter(chance.sample(range(365 * 24), sum(map(len, matters))))
    dated = sorted(pair for said in matters for pair in zip(sorted(islice(hours, len(said))), said, strict=True))
    lines = [
        {"id": said, "text": said, "time": (_NEW_YEAR + timedelta(hours=hour)).isoformat()} for hour, said in dated
    ]
    answers = {asked: said[-1] for asked, said in story["changes"].items()}
    answers |= {asked: said[0] for asked, said in story["lasting"].items()}
    return Corpus(lines, [Question(asked, frozenset([said])) for asked, said in answers.items()])
