"""The manual: its examples work, its generated pages are current, and it builds as a site. The model is scripted."""

import re
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from markdown.extensions.toc import slugify

from tests.docs import reference
from tests.docs.markdown import PAGES, ROOT, Block, blocks_of
from tests.docs.reader import Reader
from tests.docs.scenes import SCENES, Scene
from tests.support.command import wait_for
from tests.support.s3vectors_server import S3VectorsServer
from tests.support.shared import EDGAR, needs_shared

POSTGRES = "postgresql://perdure@db.example.com/perdure"


def with_examples():
    for page in filter(blocks_of, PAGES):
        name = str(page.relative_to(ROOT)).removeprefix("docs/")
        scene = SCENES.get(name, Scene())
        yield pytest.param(page, scene, id=name, marks=[needs_shared] * scene.reads_filings)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "scene"), with_examples())
def test_a_reader_can_follow_the_page(page, scene, tmp_path, cluster, model, request):
    model.script = scene.script
    for name, content in scene.files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(content())
    addresses = {"temporal.example.com:7233": cluster, "https://example.com": "http://127.0.0.1:9"}
    if POSTGRES in page.read_text():
        addresses[POSTGRES] = request.getfixturevalue("postgres_url")

    with ExitStack() as stack:
        environment = {"PERDURE_TEMPORAL_ADDRESS": cluster, "PERDURE_EDGAR": str(EDGAR), "OPENAI_API_KEY": "none"}
        if scene.uses_s3:
            environment |= stack.enter_context(S3VectorsServer()).environment
        reader = stack.enter_context(closing(Reader(tmp_path, scene.script and model, addresses, **environment)))

        def wait(command):
            for query in (query for start, query in scene.waits.items() if command.startswith(start)):
                wait_for(lambda query=query: reader.sql(query), query)

        for block in blocks_of(page):
            reader.follow(block, before=wait)
        scene.check(reader, model)


@pytest.mark.parametrize(
    "block",
    [
        Block("console", None, "$ echo one\ntwo\n"),
        Block("sh", None, "false\n"),
        Block("python", None, "print(1)\n"),
        Block("sh", None, "make nothing\n"),
    ],
)
def test_a_wrong_example_is_noticed(block, tmp_path):
    with closing(Reader(tmp_path, None, {})) as reader, pytest.raises(AssertionError):
        reader.follow(block)


@pytest.mark.parametrize("page", filter(blocks_of, PAGES), ids=lambda page: page.name)
def test_every_file_that_a_page_shows_is_used(page):
    blocks = blocks_of(page)
    for block in (each for each in blocks if each.file not in (None, "perdure.yaml")):
        name = re.match(r"\w+", block.file)[0]
        assert any(name in other.text for other in blocks if other.file != block.file), block.file


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text() != text]
    assert stale == [], "run `make reference`"


def test_the_site_builds_with_no_broken_link(tmp_path):
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "-q", "-d", tmp_path], cwd=ROOT, check=True)
    assert "Declare a model" in (tmp_path / "tutorial.html").read_text()


@pytest.mark.parametrize("page", sorted(ROOT.glob("*.md")), ids=lambda page: page.name)
def test_the_links_outside_the_site_lead_to_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = ROOT / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in [slugify(each, "-") for each in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)]


def test_every_path_that_the_manual_names_exists():
    folders = "examples|deploy|tests|benchmarks|applications|runtime|docs"
    named = {path for page in PAGES for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", page.read_text())}
    assert named and [path for path in named if not (ROOT / path).exists()] == []
