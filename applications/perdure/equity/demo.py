"""Coverage's part of `perdure demo`, on fictional companies whose latest filings are always recent."""

from pathlib import Path

from perdure.equity.fiction import recent_release_day, write_fictional_edgar
from perdure.plugin import clock
from perdure.plugin.demo import Demo

_DESK = """\
kind: agent
name: desk
pipeline: coverage
subjects: [QUILL, MARLO, VESPR]
edgar: edgar
triggers:
  - {cron: "* * * * * */3"}  # every three seconds, standing in for "0 7 * * 1-5"
deliver:
  - {folder: inbox}
"""


def show_coverage(demo: Demo) -> None:
    today = clock.today()
    write_fictional_edgar(demo.folder / "edgar", through=today, recent=True)

    demo.heading("The built-in application: equity coverage")
    demo.say("These companies are fictional. Code computes every figure, so no model is needed.")
    demo.say("First, a note as of the day of an earnings release.")
    (result,) = demo.run("cover", "QUILL", "--edgar", "edgar", "--as-of", recent_release_day(today))
    demo.show(Path(result["note"]).read_text(encoding="utf-8").partition("## Figures")[0])
    demo.say(f"The rest is in {result['note']}.")

    demo.heading("A morning digest")
    demo.show(demo.wake("desk", _DESK, "digest"))
    demo.say("For a real company: `perdure init --contact you@example.com`, then `perdure cover AAPL`.")
