import itertools

from perdure.core import downloads
from perdure.core.downloads import Download
from perdure.memory.local.embedders import E5
from perdure.memory.local.networks import _progress


def shown(capsys):
    printed = capsys.readouterr()
    assert printed.out == ""
    return printed.err.splitlines()


def test_a_slow_download_has_a_line_for_each_tenth(capsys, monkeypatch):
    monkeypatch.setattr(downloads.time, "monotonic", itertools.count(step=5).__next__)
    download = Download("the server")
    for megabytes in range(51):
        download.show(megabytes * 10**6, 50 * 10**6)
    assert shown(capsys) == [f"Downloading the server: {done} of 50 MB" for done in range(0, 51, 5)]


def test_a_small_file_or_one_of_unknown_size_has_none(capsys):
    Download("a vocabulary").show(700_000, 700_000)
    Download("a stream").show(700_000, None)
    assert shown(capsys) == []


def test_a_quick_download_of_a_model_has_two_however_many_bars_the_hub_makes(capsys, monkeypatch):
    monkeypatch.setattr(downloads.time, "monotonic", lambda: 0)
    bar = _progress(E5.source)
    with bar(total=133 * 10**6, unit="B") as written, bar(total=133 * 10**6, unit="B") as received:
        for _ in range(133):
            received.update(10**6)
            written.update(10**6)
            written.set_postfix_str("1MB/s", refresh=False)
    name = "Downloading the memory model e5-small-v2 from Hugging Face"
    assert shown(capsys) == [f"{name}: 0 of 133 MB", f"{name}: 133 of 133 MB"]
