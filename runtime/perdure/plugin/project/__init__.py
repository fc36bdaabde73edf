"""The small project that `perdure init --template` writes."""

from importlib.resources import files
from pathlib import Path

from perdure.core.errors import InputError

_SUFFIX = ".template"  # So that no tool takes them for modules of this package.


def write_project(folder: Path) -> list[Path]:
    """Write every file into the folder, or none of them, and return their paths. No file is ever replaced."""
    sources = sorted((files(__name__) / "files").iterdir(), key=lambda source: source.name)
    contents = {folder / source.name.removesuffix(_SUFFIX): source.read_bytes() for source in sources}
    remedy = "Name a new folder: `perdure init --template FOLDER`."
    written: list[Path] = []
    try:
        if taken := [path.name for path in contents if path.exists() or path.is_symlink()]:
            raise InputError(f"{folder} already has {', '.join(taken)}, so nothing was written. {remedy}")
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in contents.items():
            with path.open("xb") as file:
                written.append(path)
                file.write(content)
    except OSError as error:
        for path in written:
            path.unlink()
        raise InputError(f"Cannot write a project in {folder}: {error.strerror}. {remedy}") from None
    return written
