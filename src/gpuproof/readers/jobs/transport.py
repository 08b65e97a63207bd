"""Whether NCCL's log shows that bytes between hosts take a slow way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from gpuproof.nccl_log import is_tcp
from gpuproof.readers.jobs.notices import Notice
from gpuproof.readers.reader import Document

# The few servers that have more GPUs show it by logging all their ranks.
MOST_RANKS_ON_A_HOST = 8
_NCCL_TESTS_HOST = re.compile(r" pid +\d+ on +(\S+) +device ")


def slow_transports(document: Document, notices: Mapping[int, Notice]) -> Iterator[tuple[str, int]]:
    """The kind of each event, and the index of its line. On one host NCCL names a network that it never uses."""
    spans_hosts = _spans_hosts(document, list(notices.values()))
    if spans_hosts is False:
        return
    by_host: dict[str | None, dict[int, Notice]] = defaultdict(dict)
    for index, notice in notices.items():
        by_host[notice.sender.host][index] = notice
    kinds = {notice.kind for notice in notices.values()}
    for own in by_host.values():
        on_tcp = [index for index, notice in own.items() if notice.kind in ("network", "channel") and _is_tcp(notice)]
        if kinds.isdisjoint(("network", "channel")):
            # Old versions don't say which network they chose.
            on_tcp = [index for index, notice in own.items() if notice.kind == "no-device"]
        if on_tcp and (spans_hosts or "unusable-device" in kinds):
            yield "socket-fallback", on_tcp[0]
        # A GPU far from every card does without GPUDirect, and so do the sends of older GPUs. That is by design.
        rdma = {
            index: notice
            for index, notice in own.items()
            if notice.kind in ("channel", "direct-disabled") and not _is_tcp(notice)
        }
        if rdma and not any("direct" in notice.fields for notice in rdma.values()):
            yield "no-gpudirect", min(rdma)


def _is_tcp(notice: Notice) -> bool:
    return is_tcp(notice.fields["network"])


def _spans_hosts(document: Document, notices: list[Notice]) -> bool | None:
    """None if the log doesn't tell. NCCL counts the hosts of one NVLink domain as one node."""
    joined = [notice.fields for notice in notices if notice.kind == "joined"]
    if node_counts := [int(fields["nodes"]) for fields in joined if "nodes" in fields]:
        return max(node_counts) > 1
    listed_hosts = set(_NCCL_TESTS_HOST.findall(document.lowered))
    hosts = {notice.sender.host for notice in notices if notice.kind in ("joined", "network", "no-device")} - {None}
    if len(hosts) > 1 or len(listed_hosts) > 1:
        return True
    world_size = max((int(fields["world_size"]) for fields in joined), default=0)
    ranks = {fields["rank"] for fields in joined if int(fields["world_size"]) == world_size}
    if listed_hosts or (hosts and len(ranks) == world_size > 0):
        return False
    if world_size > MOST_RANKS_ON_A_HOST or any(notice.kind == "channel" for notice in notices):
        return True
    return None
