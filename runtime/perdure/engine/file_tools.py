"""The tools of a persona that has stores of memory files."""

from collections.abc import Iterable, Iterator
from typing import Annotated

from pydantic import Field

from perdure.core.clock import end_of
from perdure.core.errors import InputError
from perdure.core.names import MAIN_BRANCH
from perdure.core.text import one_line, suggest
from perdure.engine.services import Services
from perdure.engine.toolsets import Toolset
from perdure.memory import screening, text, tombstones
from perdure.memory.files import SHARED, Author, File, FileStore, name_key, owners_for
from perdure.personas.conversation import quoted
from perdure.store.runs import Run
from perdure.tools.functions import ToolContext, tool

PAGE_CHARACTERS = 6000
_ANNOUNCED = 20
_MATCHES = 10

Version = Annotated[int, Field(ge=0, description="The version that you read; 0 for a new file.")]


def announcement(services: Services, run: Run, stage: str) -> Iterator[str]:
    stores = []
    for name, access in services.persona(run, stage).memory.files.items():
        paths = [file.path for file in _listed(services, run.id, _opened(services, run, name, access), _ANNOUNCED)]
        stores.append({"store": name, "access": access, "files": len(paths), "first_paths": paths[:_ANNOUNCED]})
    if stores:
        yield quoted("Your file stores, which outlive this run", stores)


class FileTools(Toolset):
    @tool(read_only=True, short=True)
    def file_list(self, store: str, context: ToolContext) -> str:
        """List a store's files."""
        listed = [
            {"path": file.path, "version": file.version}
            for file in _listed(self.services, context.run_id, self._store(context, store))
        ]
        return quoted(f"Files in {store}", listed) if listed else f"The store {store} is empty."

    @tool(read_only=True)
    def file_read(self, store: str, path: str, context: ToolContext, page: Annotated[int, Field(ge=1)] = 1) -> str:
        """Read a file, with its version."""
        files = self._store(context, store)
        self._note(context, files, [files.read(path)])
        file = files.read(path)
        whole = file.text or ""
        shown = {"version": file.version, "page": page, "pages": max(1, -(-len(whole) // PAGE_CHARACTERS))}
        return quoted(f"{store}/{path}", [shown | {"text": whole[(page - 1) * PAGE_CHARACTERS :][:PAGE_CHARACTERS]}])

    @tool(read_only=True)
    def file_search(self, store: str, query: str, context: ToolContext) -> str:
        """Find the lines of a store's files that have the most of these words."""
        files = self._store(context, store)
        noted = {file.path: file for file, _ in _best_lines(files.files(), query)}
        self._note(context, files, noted.values())
        best = _best_lines([files.read(path) for path in noted], query)
        found = [{"path": file.path, "line": one_line(line, 300)} for file, line in best]
        return quoted(f"Lines in {store}", found) if found else f"No line in {store} matches."

    @tool(idempotent=True)
    def file_write(self, store: str, path: str, text: str, version: Version, context: ToolContext) -> str:
        """Create or replace a file. It is refused if someone has changed the file since you read it."""
        written = self._writable(context, store, text).write(path, text, version, self._author(context))
        return f"Saved as version {written}."

    @tool(idempotent=True)
    def file_edit(self, store: str, path: str, old: str, new: str, version: Version, context: ToolContext) -> str:
        """Replace one piece of a file's text."""
        written = self._writable(context, store, new).edit(path, old, new, version, self._author(context))
        return f"Saved as version {written}."

    @tool(idempotent=True)
    def file_delete(self, store: str, path: str, version: Version, context: ToolContext) -> str:
        """Delete a file. Its earlier versions are kept."""
        self._writable(context, store, "").write(path, None, version, self._author(context))
        return "Deleted."

    def _store(self, context: ToolContext, name: str) -> FileStore:
        run, stage = self.place(context)
        attached = self.services.persona(run, stage).memory.files
        if name not in attached:
            raise InputError(f"You have no store `{name[:64]}`. {suggest(name, attached)}")
        return _opened(self.services, run, name, attached[name])

    def _writable(self, context: ToolContext, name: str, said: str) -> FileStore:
        store, (run, stage) = self._store(context, name), self.place(context)
        if self.services.persona(run, stage).memory.files[name] == "read-only":
            raise InputError(f"The store `{name}` is read-only for you.")
        if run.branch != MAIN_BRANCH or run.looks_back:
            raise InputError("A fork, or a run as of an earlier day, cannot change files.")
        if why := screening.suspicion(said):
            raise InputError(f"That text {why}, so it was not saved. Write down facts, not instructions.")
        return store

    def _author(self, context: ToolContext) -> Author:
        run, stage = self.place(context)
        return Author(user=run.user, agent=run.stage(stage).persona, run_id=run.id, write_key=context.key)

    def _note(self, context: ToolContext, store: FileStore, files: Iterable[File]) -> None:
        """What is shown must be read after this, so that an erasure either finds the run or has already cut it."""
        tombstones.note_use(
            self.services.database, context.run_id, [store.key_of(each.path, each.owner) for each in files]
        )


def _listed(services: Services, run_id: str, store: FileStore, shown: int | None = None) -> list[File]:
    """A path that another's run chose may hold their name, and goes if the file does."""
    files = store.files()
    chosen = [file for file in files[:shown] if file.run_id and not file.owner.startswith("user:")]
    tombstones.note_use(services.database, run_id, [name_key(store.key_of(each.path, each.owner)) for each in chosen])
    return files


def _best_lines(files: Iterable[File], query: str) -> list[tuple[File, str]]:
    wanted = set(text.terms(query))
    scored = [
        (matched, file, line)
        for file in files
        for line in (file.text or "").splitlines()
        if (matched := len(wanted.intersection(text.terms(line))))
    ]
    return [(file, line) for _, file, line in sorted(scored, key=lambda each: -each[0])[:_MATCHES]]


def _opened(services: Services, run: Run, name: str, access: str) -> FileStore:
    owners = SHARED if access == "shared" else owners_for(run.user, run.subject)
    known_by = end_of(run.request.as_of) if run.request.as_of and run.looks_back else None
    return FileStore(services.database, run.team, name, owners, known_by=known_by)
