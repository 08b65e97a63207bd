"""Reading the file of a simulated node or cluster, which may be built in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from gpuproof.errors import InputError
from gpuproof.record.base import Model
from gpuproof.toml_file import read_toml

Spec = TypeVar("Spec", bound=Model)


@dataclass(frozen=True)
class SpecFiles(Generic[Spec]):
    noun: str
    """`node` or `cluster`. The built-in files lie in the folder that is named after its plural."""
    model: type[Spec]

    @property
    def _built_in_folder(self) -> Path:
        return Path(__file__).with_name(f"{self.noun}s")

    def built_in_names(self) -> list[str]:
        return sorted(path.stem for path in self._built_in_folder.glob("*.toml"))

    def load(self, name_or_path: str | Path) -> Spec:
        """The built-in one of this name, or else the file at this path."""
        names = self.built_in_names()
        path = self._built_in_folder / f"{name_or_path}.toml" if name_or_path in names else Path(name_or_path)
        table = read_toml(path, f"Name a {self.noun} file, or a built-in {self.noun}: {', '.join(names)}.")
        try:
            return self.model.model_validate(table, strict=True)
        except ValidationError as error:
            problems = _problems(error)
            raise InputError(f"{path} is not a valid {self.noun} file: {problems}. See docs/simulation.md.") from error


def _problems(error: ValidationError) -> str:
    """The first few, with tables counted from 1 as a reader counts them."""
    sentences = []
    for problem in error.errors()[:3]:
        place = " ".join(str(part + 1) if isinstance(part, int) else part for part in problem["loc"])
        text = {"extra_forbidden": "unknown key", "missing": "this key is required"}.get(problem["type"])
        text = text or problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "literal_error":
            text += f", not {problem['input']!r}"
        sentences.append(f"{place}: {text}" if place else text)
    return "; ".join(sentences)
