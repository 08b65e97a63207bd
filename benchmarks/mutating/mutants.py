"""Draws mutants, each with the same chance, from all that mutmut's operators can make.

mutmut leaves out decorated functions and code outside functions, which it can't switch while a program runs. Here each
mutant is a file of its own, so properties and constants are in the draw too.
"""

import difflib
import random
import shelve
from bisect import bisect_right
from collections import defaultdict
from dataclasses import dataclass
from hashlib import sha256
from itertools import accumulate
from pathlib import Path

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.file_mutation import NEVER_MUTATE_FUNCTION_CALLS
from mutmut.mutation.mutators import mutation_operators


@dataclass(frozen=True)
class Mutant:
    path: str
    line: int
    operator: str
    source: str
    """The whole file, once changed."""
    change: str
    """The lines that differ, as diff shows them."""


class _Mutations(cst.CSTVisitor):
    def __init__(self, module: cst.Module) -> None:
        self.found: list[tuple[str, cst.CSTNode, cst.CSTNode]] = []
        module.visit(self)

    def on_visit(self, node: cst.CSTNode) -> bool:
        if _left_alone_by_mutmut(node):
            return False
        for node_type, name, operator in mutation_operators:
            if isinstance(node, node_type):
                self.found += [(name, node, changed) for changed in operator(node)]
        return True


def _left_alone_by_mutmut(node: cst.CSTNode) -> bool:
    if isinstance(node, cst.Call) and isinstance(node.func, cst.Name):
        return node.func.value in NEVER_MUTATE_FUNCTION_CALLS
    return isinstance(node, cst.Annotation | cst.Decorator)


def count_mutants(paths: list[Path], cache_file: Path) -> dict[Path, int]:
    counts = {}
    with shelve.open(str(cache_file)) as known:
        for path in paths:
            source = path.read_text()
            key = sha256(source.encode()).hexdigest()
            if key not in known:
                known[key] = len(_Mutations(cst.parse_module(source)).found)
            counts[path] = known[key]
    return counts


def draw(counts: dict[Path, int], size: int, seed: int) -> list[Mutant]:
    """The order is random too, so the first part of a sample is a sample."""
    paths = list(counts)
    starts = [0, *accumulate(counts.values())]
    numbers = random.Random(seed).sample(range(starts[-1]), size)
    numbers_of_file = defaultdict(list)
    for number in numbers:
        numbers_of_file[bisect_right(starts, number) - 1].append(number)

    mutants = {}
    for file, its_numbers in numbers_of_file.items():
        original = paths[file].read_text()
        parsed = MetadataWrapper(cst.parse_module(original), unsafe_skip_copy=True)
        mutations = _Mutations(parsed.module).found
        positions = parsed.resolve(PositionProvider)
        for number in its_numbers:
            operator, node, changed = mutations[number - starts[file]]
            source = parsed.module.deep_replace(node, changed).code
            line = positions[node].start.line
            mutants[number] = Mutant(str(paths[file]), line, operator, source, _change(original, source))
    return [mutants[number] for number in numbers]


def _change(original: str, source: str) -> str:
    lines = list(difflib.unified_diff(original.splitlines(), source.splitlines(), n=0))[2:]
    return "\n".join(f"{line[0]} {line[1:].strip()}" for line in lines if not line.startswith("@@"))
