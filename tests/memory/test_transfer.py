import json

import pytest

from perdure.core.errors import InputError
from perdure.memory.record import Scope
from perdure.memory.transfer import every_record, export_lines, given_id, import_file, read_queries

LINES = [
    {"id": "a", "text": "Target is $100.", "team": "desk", "subject": "target", "time": "2024-01-05T09:00:00+01:00"},
    {"id": "b", "text": "Target was $70 in Köln.\u2028", "team": "desk", "subject": "target", "time": "2022-01-05"},
    {"id": 3, "text": "Ann is short.", "team": "desk", "user": "ann", "thread": 1, "data": {"mood": "wary"}},
    {"id": "d", "text": "A long filing. " * 200, "team": "other", "user": None, "time": ""},
]


@pytest.fixture
def write(tmp_path):
    def write_lines(lines, encoding="utf-8", end="\n"):
        texts = [line if isinstance(line, str) else json.dumps(line, ensure_ascii=False) for line in lines]
        (tmp_path / "lines.jsonl").write_bytes(end.join(texts).encode(encoding))
        return tmp_path / "lines.jsonl"

    return write_lines


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n\r\n"), ("utf-16", "\r\n")])
def test_import_keeps_every_line_once_however_the_file_was_saved(embedded, write, encoding, end):
    assert import_file(embedded, write(LINES)).added == 4
    assert import_file(embedded, write(LINES, encoding, end)).already_present == 4
    records = embedded.list(Scope(team_id="desk", user_id="ann"))
    assert [given_id(record) for record in records] == ["a", 3]
    assert records[1].data["mood"] == "wary"


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ('{"id": "x", "text": "cut sho', "not a JSON object"),
        ("[" * 100_000, "not a JSON object"),
        ({"id": "x"}, "text"),
        ({"text": "x", "time": "01/02/2024"}, "01/02/2024"),
        ({"text": "x", "time": 2024}, "2024"),
        ({"text": "x", "usr": "ann"}, "'user'"),
        ({"text": "x", "team": "Default"}, "--team 'Default'"),
        ({"text": "x", "user": {"$ne": ""}}, "user"),
        ({"text": "x", "username": "ann"}, "unknown key 'username'. Rename it 'user'.*`data`"),
        ({"text": "x", "private": True}, "unknown key 'private'"),
        ({"text": "x", "metadata": {"user_id": "ann"}}, "unknown key 'metadata'"),
        ({"text": "x", "owner": None}, "unknown key 'owner'"),
        ({"text": "x", "user": "ann", "user_id": "bob"}, "two values for 'user_id'"),
        ('{"text": "x", "user": "ann", "user": null}', "two values for 'user'"),
        ({"text": "x", "user": " "}, "user"),
        ({"text": "x", "is_shared": False}, "no owner"),
    ],
    ids=range(16),
)
def test_a_bad_line_is_named_and_nothing_is_imported(embedded, write, line, named):
    with pytest.raises(InputError, match=f"Line 2 .*{named}"):
        import_file(embedded, write([LINES[0], line]))
    assert list(every_record(embedded)) == []


@pytest.mark.parametrize("time", ["2024/01/05", "5 Jan 2024", "January 5, 2024", 1704412800, 1704412800000])
def test_a_time_with_one_reading_and_a_padded_name_are_understood(embedded, write, time):
    import_file(embedded, write([{"text": "Debt fell.", "team": " desk ", "time": time}]))
    assert embedded.list(Scope(team_id="desk"))[0].known_at.isoformat() == "2024-01-05T00:00:00+00:00"


@pytest.mark.parametrize("owner", [{"user": "ann", "user_id": None}, {"user": "", "user_id": " ann "}])
def test_either_name_for_the_user_keeps_a_line_private(embedded, write, owner):
    import_file(embedded, write([{"text": "Ann is short.", **owner}]))
    assert [record.owner for record in every_record(embedded)] == ["user:ann"]


def test_export_and_import_round_trip_everything_between_back_ends(embedded, on_s3, write):
    import_file(embedded, write(LINES))
    exported = sorted(export_lines(embedded, None, include_private=True))
    assert import_file(on_s3, write(exported)).added == 4
    assert sorted(export_lines(on_s3, None, include_private=True)) == exported


def test_a_users_export_leaves_out_the_others(embedded, write):
    import_file(embedded, write(LINES))
    assert [json.loads(line)["id"] for line in export_lines(embedded, Scope(team_id="desk", user_id="bob"))] == [
        "b",
        "a",
    ]


def test_an_export_edited_to_another_team_does_not_overwrite_the_first(on_s3, write):
    import_file(on_s3, write(LINES[:1]))
    import_file(
        on_s3, write([line.replace('"desk"', '"copy"') for line in export_lines(on_s3, None, include_private=True)])
    )
    assert sorted(record.team_id for record in every_record(on_s3)) == ["copy", "desk"]


def test_queries_are_text_or_json(write):
    assert read_queries(write(["plain", '"quoted"', {"query": "field"}, "", "2024"])) == [
        "plain",
        "quoted",
        "field",
        "2024",
    ]
