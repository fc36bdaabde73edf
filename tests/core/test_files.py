import pytest

from perdure.core.errors import InputError
from perdure.core.files import decode

TEXTS = ["", "A", "GE\n", "é", "x £100\n", "What did €5 buy?\n", "# coding: cp1252\nZoë\n", "日本語 🙂\n", "$$$ ###"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_unicode_is_read_exactly_however_short(encoding, end):
    assert [decode(text.replace("\n", end).encode(encoding), "file") for text in TEXTS] == TEXTS


def test_a_spreadsheets_file_may_be_in_windows_1252():
    text = "Symbol,Name\nNSRGY,Nestlé\n"
    assert decode(text.encode("cp1252"), "file", windows_1252=True) == text


@pytest.mark.parametrize(
    "data",
    ["Köln".encode("cp1252"), "Köln".encode("utf-16")[:-1], "AAPL".encode("utf-16-le"), b"\x89PNG\r\n\x1a\n\0\0"],
    ids=["another encoding", "cut short", "no byte-order mark", "binary"],
)
def test_what_cannot_be_read_for_certain_is_refused(data):
    with pytest.raises(InputError, match=r"notes\.txt cannot be read as UTF-8 or UTF-16.*save it as UTF-8"):
        decode(data, "notes.txt")


@pytest.mark.parametrize(
    ("command", "text"),
    [
        (["apply"], "kind: persona\nname: scout\nrole: Covers Nestlé and Société Générale. It's brief.\n"),
        (["memory", "import"], '{"id": "1", "text": "Zoë moved to Köln. It\'s final."}\n'),
        (["run", "scout", "--inputs"], "What did Nestlé report?\nWhat's next?\n"),
    ],
    ids=["persona", "memories", "inputs"],
)
def test_a_stray_byte_is_refused_and_does_not_garble_the_accents(perdure, command, text):
    (perdure.folder / "saved.txt").write_bytes(text.encode().replace(b"'", b"\x92"))
    said = " ".join(perdure.run(*command, "saved.txt", status=2).stderr.split())
    assert "saved.txt cannot be read as UTF-8" in said and "stray byte" in said
