"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from gpuproof.cli import redaction

Files = Annotated[
    list[Path],
    Argument(metavar="FILE...", help="Saved checks, GPU logs, other tools' output, or folders of them. - is stdin."),
]
Json = Annotated[bool, Option("--json", help="Print the report as JSON, and nothing else.")]
Markdown = Annotated[bool, Option("--markdown", help="Print the report as Markdown.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Show every table, and all the evidence.")]
Ticket = Annotated[bool, Option("--ticket", help="Print a short text to send to the provider.")]
Html = Annotated[
    Path | None, Option("--html", metavar="FILE", help="Also write the report as an HTML page, with plots.")
]
Redact = Annotated[
    bool,
    Option(
        "--redact",
        callback=redaction.note_option,
        help="Replace host names, UUIDs, serials, user names, file names and command lines in every output.",
    ),
]
Strict = Annotated[bool, Option("--strict", help="Exit with 1 on a warning too, not only on a failure.")]
Force = Annotated[bool, Option("--force", help="Replace output files that already exist.")]
Simulate = Annotated[
    str | None,
    Option(
        "--simulate",
        metavar="NODE",
        help="Try it without a GPU, on a built-in node such as faulty-8gpu, or one from a TOML file.",
    ),
]
Gpus = Annotated[
    str | None, Option("--gpus", metavar="0,1", help="Only these GPUs, as nvidia-smi numbers them. 4-7 is a range.")
]
GpuModel = Annotated[
    str | None, Option("--gpu", metavar="MODEL", help="The GPU model, such as h100-sxm, if the files don't name it.")
]
Columns = Annotated[
    str | None,
    Option(
        "--columns", metavar="A,B,...", help="The fields given to nvidia-smi --query-gpu, if its log has no header."
    ),
]
Expect = Annotated[
    Path | None,
    Option(
        "--expect", metavar="FILE", help="Your own figures to meet: a TOML file, or one from compare --save-baseline."
    ),
]
Ordered = Annotated[
    str | None,
    Option("--ordered", metavar="'8 x h100-sxm'", help="Fail if the node has other GPUs than these."),
]
Quick = Annotated[bool, Option("--quick", help="Skip the soak, the minutes at full power that test cooling.")]
Only = Annotated[
    str | None,
    Option("--only", metavar="STEP,...", help="Run only these tests: host, links, memory, compute, collectives, soak."),
]
Disk = Annotated[
    Path | None,
    Option(
        "--disk",
        metavar="FOLDER",
        help="Time this folder's disk, with up to 1 GiB. Default: the current folder if it is local, but none in a "
        "fleet or with -o -.",
    ),
]
Soak = Annotated[
    str | None,
    Option(
        "--soak", metavar="5m", help="How long to run at full power. Default: 2 minutes, up to 5 while GPUs warm up."
    ),
]
RecordPath = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="RECORD",
        help="Save the results as this JSON file; - prints them. Default: a new file here.",
    ),
]

# How `fleet` and `network` reach the nodes.
Ssh = Annotated[str | None, Option("--ssh", metavar="HOSTLIST", help="Reach these hosts over ssh: 'gpu[001-500]'.")]
Slurm = Annotated[str | None, Option("--slurm", metavar="HOSTLIST", help="Reach these nodes through Slurm.")]
Kubernetes = Annotated[
    str | None,
    Option("--kubernetes", metavar="NODES", help="Start a pod on these nodes: a host list, or labels as in pool=gpu."),
]
Image = Annotated[str | None, Option("--image", metavar="IMAGE", help="The pods' image, which holds gpuproof.")]
Namespace = Annotated[
    str | None, Option("--namespace", metavar="NAME", help="The pods' namespace. Default: that of kubectl's context.")
]
PodPatch = Annotated[
    Path | None, Option("--pod-patch", metavar="FILE", help="Change the pods with this patch, as kubectl patch would.")
]
EngineOptions = Annotated[
    str,
    Option("--engine-options", metavar="WORDS", help="Extra options for ssh, srun or kubectl: '-l root', '-p gpu'."),
]
Command = Annotated[
    str, Option("--command", metavar="WORDS", help="gpuproof's path on the nodes, if it isn't on their PATH.")
]
