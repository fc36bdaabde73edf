"""`perdure memory files`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from perdure.core.errors import NotFoundError
from perdure.plugin.commands import Team, emit, opened, table

if TYPE_CHECKING:
    from perdure.memory.files import File, FileStore

app = typer.Typer(help="Stores of text files that agents keep between runs.", no_args_is_help=True)

User = Annotated[str | None, typer.Option("--user", help="The store as this user's runs have it.")]
Subject = Annotated[str | None, typer.Option("--subject", help="The store as the runs on this subject have it.")]


@app.command("list")
def list_files(
    store: Annotated[str | None, typer.Argument(help="Default: every store.")] = None, team: Team = "default"
) -> None:
    """List files at their latest versions: the team's, then each user's and subject's."""
    from perdure.memory.files import SHARED, FileStore, private_owners, store_names

    with opened() as services:
        database = services.database
        found = [
            {"store": name, **_described(file)}
            for name in ([store] if store else store_names(database, team))
            for owners in (SHARED, *([each] for each in private_owners(database, team, name)))
            for file in FileStore(database, team, name, owners).files()
        ]
    headings = ["Store", "Path", "Owner", ">Version", ">Bytes", "By", "When"]
    rows = (
        [each[field] for field in ("store", "path", "owner", "version", "bytes", "by", "created_at")] for each in found
    )
    emit(found, lambda: table(headings, rows, empty="There are no files."))


@app.command()
def history(
    store: str,
    path: str,
    version: Annotated[int | None, typer.Option(help="Print this version's text.")] = None,
    team: Team = "default",
    user: User = None,
    subject: Subject = None,
) -> None:
    """List a file's versions, or print one."""
    with _store(team, store, user, subject) as files:
        versions = {file.version: file for file in files.history(path)}
    if version is None:
        found = list(map(_described, versions.values()))
        rows = ([each[field] for field in ("version", "bytes", "by", "created_at")] for each in found)
        emit(found, lambda: table([">Version", ">Bytes", "By", "When"], rows, empty=""))
    elif file := versions.get(version):
        emit(file, "This version deleted the file." if file.text is None else file.text)
    else:
        raise NotFoundError(f"{path} has no version {version}. Choose from {min(versions)} to {max(versions)}.")


@app.command("import")
def import_(store: str, folder: Path, team: Team = "default", user: User = None, subject: Subject = None) -> None:
    """Add a folder's text files to a store, as new versions where they differ."""
    with _store(team, store, user, subject) as files:
        counts = files.import_folder(folder)
    emit(counts, f"Read {counts['files']:,} files, of which {counts['changed']:,} were new or changed.")


@app.command()
def export(store: str, folder: Path, team: Team = "default", user: User = None, subject: Subject = None) -> None:
    """Write a store's files into a folder, over any that have the same paths."""
    with _store(team, store, user, subject) as files:
        count = files.export_folder(folder)
    emit({"files": count}, f"Wrote {count:,} files to {folder}.")


@contextmanager
def _store(team: str, name: str, user: str | None, subject: str | None) -> Iterator["FileStore"]:
    from perdure.memory.files import SHARED, FileStore, owners_for

    with opened() as services:
        yield FileStore(services.database, team, name, owners_for(user, subject) if user or subject else SHARED)


def _described(file: "File") -> dict[str, object]:
    size = None if file.text is None else len(file.text.encode())
    return file.model_dump(include={"path", "owner", "version", "created_at"}) | {
        "bytes": size,
        "by": file.agent or "import",
    }
