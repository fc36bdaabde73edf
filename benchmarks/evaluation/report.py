"""The results as the one Markdown table of docs/evaluation.md."""

from collections.abc import Iterator
from typing import Any

ARMS = {"none": "No memory", "plain": "Plain top-5", "mem0": "Mem0", "perdure": "Perdure"}
# A measure's title, its format, and what it takes from the model.
_ROWS = {
    "correct_figures": ("Correct figures", ".0%", "answers"),
    "grounded_claims": ("Grounded claims", ".0%", "answers"),
    "stale_answers": ("Answers that give a stale figure", ".0f", "answers"),
    "figure_in_prompt": ("Right figure in the prompt", ".0%", "no"),
    "stale_in_prompt": ("Prompts with a stale fact", ".0f", "no"),
    "precision": ("Retrieval precision", ".2f", "no"),
    "recall": ("Retrieval recall", ".2f", "no"),
    "repeated_reads": ("Documents read again", ".0f", "no"),
    "trajectory": ("Shortest trajectory", ".0%", "no"),
    "input_tokens": ("Input tokens", ",.0f", "tokenizer"),
    "follow_up_tokens": ("Input tokens, follow-ups alone", ",.0f", "tokenizer"),
    "uncached_tokens": ("Input tokens not in the server's cache", ",.0f", "server"),
    "p95_seconds": ("Question, p95 seconds", ".1f", "server"),
    "search_p95_seconds": ("Search, p95 seconds", ".3f", "no"),
}


def table(results: dict[str, Any]) -> str:
    header = [["Measure", "Needs the model?", *ARMS.values()], ["---"] * (2 + len(ARMS))]
    lines = [f"| {' | '.join(cells)} |" for cells in (*header, *_rows(results["arms"]))]
    summary = f"{results['model']}, {results['questions']} questions an arm."
    return "\n".join([*lines, "", summary])


def _rows(arms: dict[str, Any]) -> Iterator[list[str]]:
    for name, (title, form, needs) in _ROWS.items():
        values = [arms[arm][name] for arm in ARMS]
        cells = ["n/a" if value is None else format(value, form) for value in values]
        if name.endswith("_tokens"):
            cells[1:] = [f"{value:{form}} ({value / values[0]:.0%})" for value in values[1:]]
        yield [title, needs, *cells]
    for case in arms["perdure"]["hard"]:
        yield [case, "after the slash", *(_verdict(arms[arm]["hard"].get(case)) for arm in ARMS)]
    holders = [arms[arm]["erased_text_in"] for arm in ("mem0", "perdure")]
    yield ["Erased text gone from its files", "no", "n/a", "n/a", *("FAIL" if each else "pass" for each in holders)]


def _verdict(case: dict[str, Any] | None) -> str:
    if case is None:
        return "n/a"
    prompt = "pass" if case["prompt"] else "FAIL, reads the document" if case["memory_error"] else "FAIL"
    return f"{prompt} / {'right' if case['is_right'] else 'wrong'}"
