import pytest

from perdure.api import Attachment, Budget, InputError, StageContext
from perdure.llm.attachments import MAX_PAGES
from tests.engine.test_loop import persona
from tests.support.pictures import pdf, png


@pytest.mark.parametrize(
    ("source", "said"),
    [
        (b"", "is not a PNG"),
        (b"name,value", "is not a PNG"),
        (pdf()[:200], "damaged or has a password"),
        (pdf(password="x"), "damaged or has a password"),
        (pdf(MAX_PAGES + 1), "Split it"),
        ("no/such/file.png", "Cannot read"),
    ],
    ids=["empty", "text", "cut", "locked", "long", "missing"],
)
def test_what_cannot_be_attached_is_refused(source, said):
    with pytest.raises(InputError, match=said):
        Attachment(source)


async def test_pages_count_in_the_worst_case(ask, model):
    careful, prices = persona(budget=Budget(usd_per_run=1)), {"prices": {"main": {"input_per_mtok": 10}}}
    reports = [await ask(careful, attachments=[pdf(pages)], settings=prices) for pages in (20, 2)]
    assert ([each.status for each in reports], len(model.requests)) == (["paused", "completed"], 1)


async def test_a_stage_hands_its_attachments_to_a_delegate(ask, model):
    async def describe(context: StageContext) -> str:
        return await context.delegate(persona(), "What is this?", attachments=context.attachments)

    assert (await ask(describe, attachments=[png()])).output == "Done."
    assert "data:image/png;base64," in model.requests[0].text


def test_an_attachment_outlasts_its_file_is_forked_and_is_erased_with_its_user(perdure, model):
    perdure.configure(**model.settings())
    perdure.apply({"kind": "persona", "name": "scout", "instructions": "Look."})
    (path := perdure.folder / "scan.PNG").write_bytes(png())
    (first,) = perdure.json("run", "scout", "What is this?", "--attach", path, "--user", "ann")
    path.unlink()
    perdure.run("runs", "fork", first["run_id"], "--from", "scout")
    assert ["data:image/png" in asked.text for asked in model.requests] == [True, True]
    perdure.run("memory", "forget", "--team", "default", "--user", "ann", "--yes")
    assert perdure.sql("SELECT * FROM attachments") == []
