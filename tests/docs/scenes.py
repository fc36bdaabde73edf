"""What each page takes for granted: how its scripted model replies, and the files and services that it uses."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.docs.markdown import ROOT
from tests.support.command import wait_for
from tests.support.pictures import pdf, png
from tests.support.scripted_model import call
from tests.support.shared import EDGAR, SHARED


def replying(*rules):
    """A script. Each rule is some words of the latest message from the user, and then the replies of that turn."""

    def script(asked):
        start = max(place for place, each in enumerate(asked.messages) if each["role"] == "user")
        made = sum(each["role"] == "assistant" for each in asked.messages[start:])
        if "read_code" in asked.text:  # `perdure doctor` asks this.
            return asked.messages[-1]["content"] if made else call("read_code")
        return next((replies[made] for words, *replies in rules if words in str(asked.messages[start])), "Done.")

    return script


@dataclass
class Scene:
    script: Callable | None = field(default_factory=replying)
    """With None, no model is declared."""
    files: dict[str, Callable[[], bytes]] = field(default_factory=dict)
    reads_filings: bool = False
    uses_s3: bool = False
    waits: dict[str, str] = field(default_factory=dict)
    """Before the command that begins so, a reader would have waited until this query found a row."""
    check: Callable = lambda reader, model: None
    """Asserts what the page says in words."""


def filings(**more):
    return Scene(script=None, reads_filings=True, **more)


def the_report_arrives(reader, model):
    (report,) = wait_for(lambda: list(reader.folder.glob("reports/*.md")), "the report")
    assert "There is room for the backup." in report.read_text()
    (last,) = (each.text for each in model.requests if "nightly backup?" in each.text and each.turn == 3)
    assert "needs 20 GB" in last and "GB free" in last and "+00:00" in last


def the_order_is_refunded_once(reader, model):
    assert len(reader.sql("SELECT 1 FROM attempts WHERE kind = 'tool'")) == 1


MEASURING = call("free_space", path="/")
SCENES = {
    "README.md": Scene(
        replying(("Refund order 17", call("refund", order=17), "Order 17 is refunded.")),
        files={"examples/desk.yaml": (ROOT / "examples" / "desk.yaml").read_bytes},
        reads_filings=True,
        check=the_order_is_refunded_once,
    ),
    "tutorial.md": Scene(
        replying(
            (
                "nightly backup?",
                MEASURING,
                call("time__get_current_time", timezone="UTC"),
                "There is room for the backup.",
            ),
            ("Note that", "Noted."),
            ("/", MEASURING, "There is plenty."),
        ),
        check=the_report_arrives,
    ),
    "how-to/models.md": Scene(
        replying(("teapot", '{"mood": "angry"}'), ("Is this right?", call("photo_of_delivery"), "Yes.")),
        files={"invoice.pdf": pdf, "delivery.png": png},
    ),
    "how-to/tools.md": Scene(replying(("Order 17", call("refund", order=17), "It is refunded."))),
    "how-to/conversations.md": Scene(
        replying(
            (
                "Remind me",
                call("ask_user", question="When?"),
                call("wake_me", note="call Sam", in_seconds=7200),
                "Yes.",
            ),
        )
    ),
    "how-to/hosted-agents.md": Scene(replying(("Porto", call("book_hotel", hotel="Ribeira"), "Booked."))),
    "how-to/client.md": Scene(replying(("usual trip", call("ask_user", question="Which day?"), "Booked for Friday."))),
    "how-to/http.md": Scene(replying(("Hello.", "Hello, Ada."))),
    "how-to/memory-backends.md": Scene(uses_s3=True),
    "how-to/applications.md": Scene(waits={"echo teapot": "SELECT 1 FROM watches"}),
    "coverage/index.md": filings(),
    "coverage/desk.md": filings(files={"nvda.csv": (SHARED / "prices" / "NVDA-investing.csv").read_bytes}),
    "coverage/agents.md": filings(),
    "coverage/figures.md": filings(),
    "coverage/earnings.md": filings(
        files={"AAPL-2025-01-30.htm": (EDGAR / "releases" / "AAPL-2025-01-30.htm").read_bytes}
    ),
    "coverage/reports.md": filings(
        files={"NVDA-2025-08-27.htm": (EDGAR / "reports" / "NVDA-2025-08-27.htm.gz").read_bytes}
    ),
}
