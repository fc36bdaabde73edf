import pytest

from perdure.core.errors import InputError, NewerFormatError
from perdure.core.settings import expand, load_settings, write_settings


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "perdure.yaml").write_bytes(text.encode(encoding))
    return load_settings(home=tmp_path)


def test_a_variable_overrides_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_ATTEMPTS", "3")
    monkeypatch.setenv("PERDURE_LLMS__MAIN__MODEL_NAME", "other")
    settings = load(tmp_path, "attempts: 9\nllms: {main: {_type: openai, model_name: m}}")
    assert (settings.attempts, settings.llms["main"]) == (3, {"_type": "openai", "model_name": "other"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_windows_saves_it_reads_the_same(tmp_path, encoding):
    settings = load(tmp_path, "# café\r\nllms:\r\nedgar: filings\r\n", encoding)
    assert (settings.edgar, settings.llms) == (str(tmp_path / "filings"), {})


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("attempts: 2\nedgar_contct: x", r"perdure.yaml:2: .*Did you mean `edgar_contact`"),
        ("prices:\n  main:\n    input_per_mtok: -1", r"perdure.yaml:3: `prices.main.input_per_mtok`"),
        ("attempts: 2\n\tedgar: x", r"perdure.yaml:2: this is not valid YAML"),
        ("attempts: 2\nattempts: 3", r"perdure.yaml:2: `attempts` is given twice"),
        ("llms: " + "[" * 5000, "limit of 30 levels"),
        (
            "a: &a [1,1,1,1,1,1,1,1,1]\n"
            + "".join(f"{new}: &{new} [{f'*{old},' * 9}]\n" for old, new in zip("abcdefg", "bcdefgh", strict=True)),
            "100,000 values",
        ),
    ],
    ids=["misspelt", "negative", "tab", "twice", "deep", "aliases"],
)
def test_a_mistake_is_given_with_its_line(tmp_path, text, said):
    with pytest.raises(InputError, match=said):
        load(tmp_path, text)


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(NewerFormatError):
        load(tmp_path, "format: 2")


def test_a_key_is_needed_only_when_its_model_is_used(tmp_path):
    settings = load(tmp_path, 'llms: {main: {api_key: "${NO_SUCH_KEY}", base_url: "${NO_SUCH_URL:-here}"}}')
    assert expand(settings.llms["main"]["base_url"], "llms") == "here"
    with pytest.raises(InputError, match="Export NO_SUCH_KEY"):
        expand(settings.llms, "llms")


@pytest.mark.parametrize("text", ['{"attempts": 2}\n', "  attempts: 2\n"])
def test_a_key_is_not_added_where_it_would_spoil_the_file(tmp_path, text):
    (path := tmp_path / "perdure.yaml").write_text(text)
    with pytest.raises(InputError, match='Add `log_level: "info"` to it yourself'):
        write_settings(path, {"log_level": "info"})
    assert path.read_text() == text
