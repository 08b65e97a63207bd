"""A paste is cut at each shell command, so that it is known which command printed which lines."""

import html
import re
from collections.abc import Sequence
from dataclasses import dataclass

from gpuproof.readers.error_lines import is_sentence
from gpuproof.readers.pasted import COMMAND_LIKE

# What logs and `srun --label` put before each line, and mail's quoting that was escaped for a web page.
_PREFIX = (
    r"(?:\[?\d{4}-\d\d-\d\d[T ][\d:.,]{8,20}(?:Z|[+-][\d:]{4,5})?\]? )?(?:\[pod/\S{1,300}\] )?(?: *\d{1,6}: )?"
    r"(?:(?:>|&gt;) ?)*+[ \t`*]*+"
)
_LINE_PREFIX = re.compile(_PREFIX)
# `mpirun --tag-output` tags each write, of which a line may have several.
_MPI_TAG = re.compile(r"\[\d+,\d+\]<std(?:out|err)>:")
_COMMENT_MARK = re.compile(r"(?:#|//)\s+")
# A blank line, an empty row of a spreadsheet, or the border of a table.
_RULE = re.compile(r"[-=|:+,;#_*\s\u2500-\u257f]*")
ELISION = re.compile(r"\W{0,8}(?:\.\.\.|…)\W{0,8}$|[#<\[(=-].{0,40}\b(?:snip|snipped|truncated|omitted)\b", re.I)

_PROMPT = (
    r"(?:\([\w.-]{1,40}\) )?\[?[\w.-]{1,40}@[\w.-]{1,64}[: ][^$#]{0,200}[$#](?: |$)"
    r"|[\w.-]{1,40}@[\w.-]{1,64} \S{1,200} %(?: |$)|[$\u276f\u279c](?: |$)|PS [A-Z]:[^>]{0,200}>?"
    r"|(?:[\w.-]{1,64}:[~/][^\s$#]{0,200} ?|(?:ba)?sh-[\d.]{1,8})[$#](?: |$)"
    # `set -x` puts this before each command, and Markdown before each item of a list.
    r"|\++ (?=[a-z./][ -~]*+(?<![\w)][.:])$|[A-Z_0-9]++=)"
)
# Messages and sentences start with these programs' names too, so their arguments must look like arguments.
_WITHOUT_PROMPT = (
    r"\./[^\s:]{1,200}(?:\s|$)|(?:CUDA|HIP|ROCR|NCCL)_\w{1,60}=\S++ ++\S|sudo |srun |(?:export|unset) [A-Z_]{2}"
    r"|mpi(?:run|exec) ++(?:[-./$\\]|\S+_perf)|nvidia-smi(?: *$| +(?:[-|]|topo|nvlink|[dp]mon))"
)
# Root's prompt is also the mark of a comment.
_AS_ROOT = r"# [a-z][\w./-]{1,60} +(?:--?[a-z]|\| )"
_MAYBE_AS_ROOT = re.compile(rf"# {COMMAND_LIKE}\n *+[^\s#]")
# A trace gives a line of its own to each variable before a command, and to each program of a pipe.
_GOES_ON = re.compile(r".*\\\s*\n|\++ [A-Z_0-9]++=.*\n\++ |\++ .*\n\++ tee ")
_COMMAND = re.compile(rf"{_PREFIX}(?:{_AS_ROOT}|(?:(?:#|//)\s+)?(?:{_PROMPT}|{_WITHOUT_PROMPT}))")
_PROMPTS = re.compile(rf"(?:(?:{_PROMPT})\s*)*")
_ASSIGNMENT = re.compile(r"""\b([A-Z][A-Z0-9_]{0,60})=["']?((?:(?!,[A-Z_]+=)[^\s"';&]){0,4000})""")
_STATEMENT_END = re.compile("&&|;")
_PROGRAM_END = re.compile(r"&&|[;|`]|\$\(")
_FILTER = re.compile(r"\| *(?:grep|head|tail|sort|wc|tee|less)\b")
# These say nothing of a machine's health. Through `ssh` and `make`, anything else may be run.
_HOUSEKEEPING = re.compile(
    r"\s*(?:sudo )?(?:ssh(?: -[ilpoFJ] \S++| -\S++)*+ \S++ *+[\"']?)?(?:[A-Z_]+=\S* *)*+"
    r"(?:$|.* (?:-h|--help|--version) *$|make(?: +(?:-C \S+|-\S+|\d+|\w+=\S*|all|clean|install|\S*build))*+ *$"
    r"|(?:cd|ls|ll|pwd|mkdir|rm|cp|mv|chmod|tar|clear|exit|echo|export|unset|source|module|conda(?! run)|which|whoami"
    r"|date|hostname|uname|nproc|sleep|salloc|sbatch|git|wget|apt|apt-get|pip|cmake|nvcc|kubectl (?:get|apply))"
    r"(?:[\s)\"']|$))"
)
# The tools that are read, and what may start one or show its output: a launcher, a script or a pager.
_MAY_RUN_A_TOOL = re.compile(
    r"smi|dcgm|rocm|ccl|_perf|bandwidth|burn|transferbench|dmesg|journalctl|run|exec|docker|kubectl|python|sh\b|\$|/"
    r"|\bib(?:stat|v_dev|_)|\b(?:cat|tail|head|grep|less|more|curl|make)\b",
    re.I,
)


@dataclass(frozen=True)
class Section:
    command: str
    """Without its prompt. Empty for the lines above the first command, and for those below a bare prompt."""
    exported: dict[str, str]
    """The variables that earlier commands left in the shell."""
    output: range
    """The indices of the lines below the command."""

    @property
    def is_housekeeping(self) -> bool:
        return all(map(_HOUSEKEEPING.match, _PROGRAM_END.split(_FILTER.sub("", self.command))))

    @property
    def may_run_a_tool(self) -> bool:
        """If it doesn't, a tool's output below it came from a command that wasn't pasted."""
        return bool(_MAY_RUN_A_TOOL.search(self.command))


def cut_into_sections(lines: Sequence[str]) -> list[Section]:
    sections = []
    command, start = "", 0
    exported: dict[str, str] = {}
    for index in range(len(lines)):
        if index < start or not _is_command(lines, index):
            continue
        sections.append(Section(command, exported, range(start, index)))
        exported = _exported_after(command, exported)
        start = index + 1
        while _GOES_ON.match(_with_next(lines, start - 1)):
            start += 1
        command = " ".join(_without(_PROMPTS, bare(piece)).removesuffix("\\") for piece in lines[index:start])
    return [*sections, Section(command, exported, range(start, len(lines)))]


def _is_command(lines: Sequence[str], index: int) -> bool:
    if _COMMAND.match(lines[index]):
        return True
    if not lines[index].startswith("# "):
        return False
    # A command's output starts right below it. Below a heading comes a blank line or a sentence.
    return bool(_MAYBE_AS_ROOT.match(_with_next(lines, index))) and not is_sentence(lines[index + 1])


def _with_next(lines: Sequence[str], index: int) -> str:
    return "\n".join(lines[index : index + 2])


def variables_in(command: str) -> dict[str, str]:
    """Those that the command sets: `A=1 program`, `export A=1` or `mpirun -x A=1`."""
    return dict(_ASSIGNMENT.findall(command))


def _exported_after(command: str, exported: dict[str, str]) -> dict[str, str]:
    for statement in _STATEMENT_END.split(command):
        words = [word for word in statement.split() if "=" not in word]
        if words[:1] == ["export"]:
            exported = exported | variables_in(statement)
        elif words[:1] == ["unset"]:
            exported = {name: value for name, value in exported.items() if name not in words}
    return exported


def bare(line: str) -> str:
    """The line as the tool printed it, without its outer space. Empty if it is blank or only a rule."""
    text = _without(_LINE_PREFIX, _MPI_TAG.sub("", html.unescape(line))).strip(" \t`*")
    if ELISION.match(text):
        return text
    text = _without(_COMMENT_MARK, text)
    return "" if _RULE.fullmatch(text) else text


def _without(prefix: re.Pattern[str], text: str) -> str:
    return text[match.end() :] if (match := prefix.match(text)) else text
