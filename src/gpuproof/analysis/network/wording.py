"""Naming nodes, ports and rates in the network's findings."""

from collections.abc import Iterable, Sequence

from gpuproof.analysis.finding_kinds import FindingKind
from gpuproof.hostlist import fold
from gpuproof.record.base import Basis
from gpuproof.record.finding import Finding, Severity
from gpuproof.text import count_of, join_with_and, span

_PARTS_NAMED = 3
_LONGEST_HOST_LIST = 60
_ACCOUNTS_SHOWN = 4


def finding_on(
    parts: Iterable[str],
    kind: FindingKind,
    severity: Severity,
    basis: Basis,
    summary: str,
    evidence: str,
    advice: str = "",
) -> Finding:
    finding = kind.finding(severity, [], basis, summary, evidence, advice)
    finding.parts = list(dict.fromkeys(parts))
    return finding


def name_nodes(nodes: Sequence[str]) -> str:
    """`node[3,7]`, or `48 nodes` where the list would fill the line."""
    host_list = fold(nodes)
    return host_list if len(host_list) <= _LONGEST_HOST_LIST else count_of(len(nodes), "node")


def name_parts(parts: Sequence[str], noun: str) -> str:
    """`node7/mlx5_2 and node9/mlx5_0`, or `12 ports`."""
    return join_with_and(parts) if len(parts) <= _PARTS_NAMED else count_of(len(parts), noun)


def first_accounts(sentences: Sequence[str]) -> str:
    shown = " ".join(sentences[:_ACCOUNTS_SHOWN])
    return shown if len(sentences) <= _ACCOUNTS_SHOWN else f"{shown} And {len(sentences) - _ACCOUNTS_SHOWN} more."


def rates(values_gb_s: Iterable[float]) -> str:
    """`23.9-48.1 GB/s`. Ethernet of 1 Gb/s and under is given in MB/s."""
    values_gb_s = list(values_gb_s)
    if 0 < max(values_gb_s) < 1:
        return f"{span(1000 * value for value in values_gb_s)} MB/s"
    return f"{span(values_gb_s)} GB/s"
