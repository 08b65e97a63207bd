"""The files in a folder, and the names by which the user knows them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from gpuproof.errors import InputError
from gpuproof.readers.identity import SeveralMachinesError
from gpuproof.text import printable

STANDARD_INPUT = Path("-")
# Room for a run between each two of 200 nodes. More than this is a wrong folder, such as a home.
MAX_FILES = 20_000


@dataclass(frozen=True)
class Unpacked:
    """An archive whose members lie in a temporary folder."""

    name: str
    folder: Path
    left_out: Mapping[Path, str]
    """Why a member can't be read. An empty file stands in its place."""
    gaps: Mapping[str, str]
    """By name, what was lost that has no place in the folder, and so may belong to any node in it."""


@dataclass(frozen=True)
class Entry:
    """A file or a folder to read."""

    path: Path
    archive: Unpacked | None = field(default=None, compare=False)

    @staticmethod
    def of(path: "Path | Entry") -> "Entry":
        return path if isinstance(path, Entry) else Entry(path)

    @property
    def name(self) -> str:
        """For messages and findings. It is never a temporary path."""
        if self.archive:
            return printable("/".join([self.archive.name, *self.path.relative_to(self.archive.folder).parts]))
        return "standard input" if self.path == STANDARD_INPUT else printable(str(self.path))

    def at(self, path: Path) -> "Entry":
        return Entry(path, self.archive)


def files_in(folder: Entry) -> list[Entry]:
    """Its files and those of its subfolders, in order, without hidden ones."""

    def refuse(error: OSError) -> None:
        name = folder.at(Path(error.filename)).name
        raise InputError(f"Can't read {name}: {error.strerror}. Check its permissions.") from error

    found: list[Path] = []
    for parent, subfolders, names in os.walk(folder.path, onerror=refuse):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += islice(filter(Path.is_file, paths), MAX_FILES + 1)
        if len(found) > MAX_FILES:
            raise InputError(f"{folder.name} holds more than {MAX_FILES:,} files, which is the limit. Name fewer.")
    if not found:
        raise InputError(f"{folder.name} holds no files. Name a record, a log or a tool's output.")
    return [folder.at(path) for path in sorted(found)]


def holds_only_subfolders(folder: Entry, files: Sequence[Entry]) -> bool:
    branches = {file.path.relative_to(folder.path).parts[0] for file in files}
    return len(branches) > 1 and all(file.path.parent != folder.path for file in files)


def maybe_several_machines(folder: Entry) -> SeveralMachinesError:
    whole, remedy = (folder.archive.name, "unpack it and name") if folder.archive else (folder.name, "name")
    return SeveralMachinesError(
        f"{folder.name} holds only subfolders. If each is a machine, use `gpuproof compare {whole}`; "
        f"if all are of one machine, {remedy} them."
    )
