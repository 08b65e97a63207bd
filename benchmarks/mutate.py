"""What share of small, random faults in the rules, readers and planners do the tests miss?

Needs `pip install mutmut coverage`. `record` copies the project into FOLDER and notes which tests run which lines.
`sample` then draws mutants there and runs those tests on each. A mutant is killed only by a test that fails twice with
it, and passes without it. All others survive: those that no test runs, that hang, or that outlast --cpu-seconds.
Run the same `sample` again to go on after a stop, or to give those that were out of time more of it.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from multiprocessing import get_context
from pathlib import Path

from mutating.choosing import Chooser
from mutating.mutants import Mutant, count_mutants, draw
from mutating.recording import MUTATED, file_of, load_recordings, record, source_files
from mutating.trying import Result, applied, run_tests, warm_up

PROJECT = Path(__file__).resolve().parent.parent
_CONFIRM_CPU_S = 60
_OUT_OF_TIME = "out of time"
# These run the package in other processes, or in a browser, where no line is traced. They could only kill more.
_LEFT_OUT = ("cuda", "fleet", "install", "kubernetes", "*browser.py", "network/test_agents.py", "network/test_hosts.py")


def copy_project(copy: Path) -> None:
    shutil.rmtree(copy, ignore_errors=True)
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=PROJECT, text=True).split("\0")[:-1]:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(PROJECT / name, copy / name)


def enter(copy: Path) -> None:
    os.chdir(copy)
    sys.path.insert(0, str(copy / "src"))
    sys.dont_write_bytecode = False
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(PYTHONPATH=str(copy / "src"), OPENBLAS_NUM_THREADS="1")


@cache
def passes_unchanged(test: str) -> bool:
    return run_tests([test], _CONFIRM_CPU_S) == Result(finished=True)


def try_mutant(mutant: Mutant, tests: list[str], limit_cpu_s: int) -> tuple[str, str | None]:
    """Its fate, and the test that killed it."""
    if not tests:
        return "run by no test", None
    with applied(mutant):
        result = run_tests(tests, limit_cpu_s)
        if result.failed is None:
            return "passed every test" if result.finished else _OUT_OF_TIME, None
        killer = next(test for test in tests if test == result.failed or file_of(test) == result.failed)
        fails_again = run_tests([killer], _CONFIRM_CPU_S).failed
    if fails_again and passes_unchanged(killer):
        return "killed", killer
    return try_mutant(mutant, [test for test in tests if test != killer], limit_cpu_s)


def start_worker(folder: Path) -> None:
    copy = folder / "workers" / str(os.getpid())
    shutil.copytree(folder / "tree", copy)
    enter(copy)
    warm_up()


def load_results(file: Path) -> dict[int, dict]:
    """By the mutant's place in the sample. A later line replaces an earlier one."""
    lines = file.read_text().splitlines() if file.exists() else []
    return {result["number"]: result for result in map(json.loads, lines)}


def sample(folder: Path, size: int, seed: int, limit_cpu_s: int, jobs: int) -> None:
    chooser = Chooser(load_recordings(folder / "recordings"))
    counts = count_mutants(source_files(MUTATED), folder / "counts")
    mutants = draw(counts, size, seed)
    print(f"{size} of {sum(counts.values()):,} mutants, seed {seed}; {len(chooser.cpu_s):,} tests", flush=True)

    file = folder / "tree" / f"seed-{seed}-size-{size}.jsonl"
    settled = {number for number, result in load_results(file).items() if result["fate"] != _OUT_OF_TIME}
    pool = ProcessPoolExecutor(jobs, get_context("spawn"), initializer=start_worker, initargs=(folder,))
    with pool, file.open("a") as results:
        trials = {}
        for number, mutant in enumerate(mutants):
            if number not in settled:
                tests = chooser.tests_for(mutant.path, mutant.line)
                trials[pool.submit(try_mutant, mutant, tests, limit_cpu_s)] = number
        for trial in as_completed(trials):
            number, (fate, killer) = trials[trial], trial.result()
            result = {"number": number, "fate": fate, "killer": killer, **vars(mutants[number])}
            print(json.dumps(result), file=results, flush=True)
    shutil.rmtree(folder / "workers", ignore_errors=True)
    report(list(load_results(file).values()))


def report(results: list[dict]) -> None:
    survivors = [result for result in results if result["killer"] is None]
    for result in sorted(survivors, key=lambda result: (result["path"], result["line"])):
        print("\n{path}:{line}: {fate}\n{change}".format(**result))
    print(f"\n{len(survivors)} of {len(results)} survived ({len(survivors) / len(results):.1%})")
    for fate, count in Counter(result["fate"] for result in survivors).most_common():
        print(f"{count:5} {fate}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    recording = commands.add_parser("record")
    recording.add_argument("folder", type=Path)
    recording.add_argument("tests", nargs="*", help="record only these again, and keep what is known of the rest")
    sampling = commands.add_parser("sample")
    sampling.add_argument("folder", type=Path)
    sampling.add_argument("--seed", type=int, required=True)
    sampling.add_argument("--size", type=int, default=300)
    sampling.add_argument("--cpu-seconds", type=int, default=10, help="for the tests of one mutant")
    sampling.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()

    folder = arguments.folder.resolve()
    if arguments.command == "record":
        copy_project(folder / "tree")
        enter(folder / "tree")
        record(folder / "recordings", [*(f"--ignore-glob=tests/{each}" for each in _LEFT_OUT), *arguments.tests])
    else:
        enter(folder / "tree")
        sample(folder, arguments.size, arguments.seed, arguments.cpu_seconds, arguments.jobs)


if __name__ == "__main__":
    main()
