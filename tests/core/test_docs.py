"""The manual's commands and Python examples run, its links lead somewhere, and it names every finding."""

import re
import shlex
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import gpuproof
from gpuproof.analysis.finding_kinds import KINDS
from gpuproof.analysis.subjects import Subject
from gpuproof.report.limit_terms import READER_CONSTANTS
from gpuproof.report.limits_page import render_limits

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(sh|python|toml)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, cli, capsys, examples):
    shutil.copytree(examples, "examples")
    names = {}
    for language, text in blocks(page):
        if language == "python":
            exec(text, names)
            capsys.readouterr()
        elif language == "toml" and (named := re.match(r"# (\S+\.toml)\b", text)):
            Path(named[1]).write_text(text)
        for line in text.replace("\\\n", " ").splitlines():
            if language == "sh" and line.startswith("gpuproof "):
                command, _, target = line.partition(" > ")
                outcome = cli(*shlex.split(command, comments=True)[1:])
                assert outcome.status in (0, 1), (line, outcome.err)
                if target:
                    Path(target.split()[0]).write_text(outcome.out)


def test_the_readme_opens_with_todays_card(cli, examples):
    shutil.copytree(examples, "examples")
    readme = (ROOT / "README.md").read_text("utf-8")
    command, card = re.search(r"```console\n\$ gpuproof (.*?)\n(.*?)```", readme, re.DOTALL).groups()
    assert cli(*command.split()).out == card


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_every_public_name_resolves_and_is_documented():
    manual = (ROOT / "docs" / "api.md").read_text("utf-8")
    for name in gpuproof.__all__:
        assert getattr(gpuproof, name)
        assert name in manual


def test_help_and_the_package_import_nothing_heavy():
    code = "import sys, gpuproof.cli.main; print(*{'numpy', 'pydantic', 'rich', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"


def test_every_finding_is_in_the_index():
    index = (ROOT / "docs" / "findings.md").read_text("utf-8")
    assert [finding_id for finding_id in KINDS if f"`{finding_id}`" not in index] == []


def test_every_subject_of_the_ledger_is_listed():
    page = (ROOT / "docs" / "reports.md").read_text("utf-8")
    assert [subject for subject in Subject if f"`{subject.name.lower()}`" not in page] == []


def test_the_page_of_limits_is_current():
    page = (ROOT / "docs" / "limits.md").read_text("utf-8")
    assert page == render_limits(), "Run: python -m gpuproof.report.limits_page"


@pytest.mark.parametrize(("path", "stated"), READER_CONSTANTS.items())
def test_the_page_of_limits_has_the_readers_own_values(path, stated):
    module, _, name = path.rpartition(".")
    assert getattr(import_module(f"gpuproof.readers.{module}"), name) == stated


def test_the_guide_to_a_crash_quotes_real_output(cli, examples, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    shutil.copytree(examples, "examples")
    guide = (ROOT / "docs" / "explaining-a-crash.md").read_text("utf-8")
    command, report = re.search(r"```sh\ngpuproof (.*?)\n```\n\n```text\n(.*?)```", guide, re.DOTALL).groups()
    assert cli(*command.split()).out == report


def test_the_guide_to_accepting_a_node_quotes_real_output(cli, examples, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    guide = (ROOT / "docs" / "accepting-a-node.md").read_text("utf-8")
    card, ticket = re.findall(r"^```text\n(.*?)^```", guide, re.MULTILINE | re.DOTALL)
    assert cli("analyze", str(examples / "records" / "h100-check.json")).out == card

    node_files = [text for _, text in blocks(ROOT / "docs" / "simulation.md") if text.startswith("# narrow-link")]
    Path("narrow-link.toml").write_text(node_files[0])
    printed = cli("check", "--simulate", "narrow-link.toml", "--ticket", "--no-html").out
    assert re.sub("Time: .*", "", printed) == re.sub("Time: .*", "", ticket)
