import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.delivery.markup import TABLE_WIDTH, as_text, for_slack

SEC = "https://www.sec.gov/"
NOTE = f"""# Title

**Revenue rose** by *a lot*, says `a command`. ([1])

| USD | Q1 | Q2 |
| :-- | --: | --: |
| *Revenue* | [9.5][1] | [1,200.0][2] |

[1]: {SEC}a
[2]: {SEC}b
"""


def slack(markdown, limit=12_000):
    return for_slack(markdown, limit, [SEC])


@pytest.mark.parametrize(
    ("markdown", "expected"),
    [
        ("**a** *b* ~~c~~ `d`", "*a* _b_ ~c~ `d`"),
        ("## A **b** *c*", "*A b _c_*"),
        ("**a\nb**", "*a*\n*b*"),
        ("un**tidy**ness", "un\u200b*tidy*\u200bness"),
        ("- a\n  - b\n- c\n\n3. d\n4. e", "• a\n    • b\n• c\n\n3. d\n4. e"),
        ("> a\n> - b", "> a\n> • b"),
        ("```python\na < **b**\n```", "```\na &lt; **b**\n```"),
        (r"AT&T \[x\] &copy;", "AT&amp;T [x] ©"),
        (f"[the **10-K**]({SEC}a?b=1&c=2)", f"<{SEC}a?b=1&amp;c=2|the 10-K>"),
        (f"[1] and [25][1]\n\n[1]: {SEC}a", f"<{SEC}a|[1]> and <{SEC}a|25>"),
        (f"[a]({SEC}a|b>)", f"<{SEC}a%7Cb%3E|a>"),
        ("[sec.gov](https://example.com/a)", "sec.gov (https://example.com/a)"),
        ("[a](https://www.sec.gov@example.com/)", "a (https://www.sec.gov%40example.com/)"),
        ("<https://example.com/|sec.gov>", "https://example.com/%7Csec.gov"),
        ("![chart](https://example.com/a.png)", "chart (https://example.com/a.png)"),
        ("[a](javascript:b)", "a (javascript:b)"),
        ("<!here> <#C1> @here a@b.example", "&lt;!here&gt; &lt;#C1&gt; @\u200bhere a@b.example"),
    ],
)
def test_markdown_becomes_slacks_own_markup(markdown, expected):
    assert slack(markdown) == expected


def test_a_table_is_aligned_and_its_links_follow_it():
    assert slack(NOTE).endswith(
        f"```\nUSD       Q1       Q2\nRevenue  9.5  1,200.0\n```\nSources: <{SEC}a|[1]>, <{SEC}b|[2]>"
    )


def test_a_wide_table_goes_on_below_and_a_wordy_one_becomes_lines():
    figures = [f"{n},000,000" for n in range(10, 22)]
    wide = slack(f"|Year|{'|'.join('abcdefghijkl')}|\n{'|-' * 13}|\n|Sales|{'|'.join(figures)}|")
    assert max(map(len, wide.splitlines())) <= TABLE_WIDTH
    assert wide.count("Sales") == 3 and re.findall(r"[\d,]+", wide) == figures
    assert slack(f"|Risk|Why|\n|-|-|\n|Debt|{'x' * 80}|") == f"Risk:\n• Debt — Why: {'x' * 80}"


def test_plain_text_has_no_markup_and_gives_each_address_once():
    assert as_text(NOTE, 1000) == (
        f"Title\n\nRevenue rose by a lot, says a command. ([1] ({SEC}a))\n\n"
        f"USD:\n• Revenue — Q1: 9.5; Q2: 1,200.0\nSources: [1], [2] ({SEC}b)"
    )


def test_a_cut_at_any_length_leaves_whole_markup_and_whole_figures():
    for limit in range(5, len(slack(NOTE))):
        text = slack(NOTE, limit)
        assert len(text) <= limit and text.endswith("[cut]")
        assert [text.count(mark) % 2 for mark in ("*", "_", "`", "```")] == [0] * 4
        assert text.count("<") == text.count(">") and text.count("1,2") == text.count("1,200.0")


@pytest.mark.parametrize("markdown", ["**" + "word " * 50_000 + "end**", "語" * 20_000, "- <\n" * 20_000], ids=range(3))
def test_a_long_message_fills_the_limit(markdown):
    assert 11_900 < len(slack(markdown)) <= 12_000


PIECES = [
    "<",
    ">",
    "!channel",
    "@",
    "here",
    "&lt;",
    "&#64;",
    "*",
    "`",
    "\\",
    "[",
    "]",
    "(",
    ")",
    "|",
    "\n",
    "\n|-|-|\n",
]


@settings(deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from([*PIECES, " ", "- ", "```", "https://example.com/", SEC])).map("".join))
def test_no_text_mentions_anyone_or_hides_an_address(markdown):
    assert not re.search(rf"<(?!{SEC})|@here", slack(markdown))
    assert not re.search(r"<[!@h]|@here|\]\(", as_text(markdown, 2000))
