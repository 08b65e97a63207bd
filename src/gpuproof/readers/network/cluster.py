"""Files about a cluster's network: which host each listing is of, and which ends each run of perftest had."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from gpuproof.hostlist import machine_name
from gpuproof.readers.merge import FileRecord
from gpuproof.readers.network.host_names import hosts_in_name, hosts_of_files
from gpuproof.readers.network.networks import is_sweep
from gpuproof.readers.reader import is_unfinished_work
from gpuproof.record.network import Network, NetworkFlow, NetworkNode
from gpuproof.record.rdma_tests import RdmaTest
from gpuproof.record.record import Record
from gpuproof.record.run import Omission
from gpuproof.text import count_of


def sort_by_host(parts: Sequence[FileRecord]) -> tuple[list[FileRecord], dict[str, list[FileRecord]]]:
    """What concerns the network or the only host, and each host's own by its name if there are several."""
    foreign = [part for part in parts if part.is_foreign]
    _join_ends([part for part in foreign if part.record.rdma_tests])
    flows = [flow for part in parts for flow in _flows_of(part)]
    if is_sweep(flows):
        _let_the_flows_tell_of_failures(foreign)

    listings = [part for part in foreign if part.record.ports]
    named_by_file = dict(zip(map(id, listings), hosts_of_files([part.file for part in listings]), strict=True))
    # A sweep's folder often holds a run on each node alone, too.
    candidates = parts if is_sweep(flows) else listings
    by_host: dict[str, list[FileRecord]] = defaultdict(list)
    for part in candidates:
        host = machine_name(part.record.host.name) or named_by_file.get(id(part))
        if host and not part.record.network:
            by_host[host].append(part)
    if len(by_host) < 2:
        return list(parts), {}
    placed = {id(part) for of_host in by_host.values() for part in of_host}
    return [part for part in parts if id(part) not in placed], dict(by_host)


def _join_ends(parts: Sequence[FileRecord]) -> None:
    """Client and server print the same run. The client's is kept, with what the server knew, and becomes a flow."""
    by_ends: dict[tuple[str | None, str | None], RdmaTest] = {}
    for part in parts:
        (test,) = part.record.rdma_tests
        _name_hosts(test, part)
        if test.local.queue_pair and not test.is_server:
            by_ends[test.local.queue_pair, test.remote.queue_pair] = test
    for part in parts:
        (test,) = part.record.rdma_tests
        client = by_ends.get((test.remote.queue_pair, test.local.queue_pair))
        if test.is_server and client:
            client.remote.host, client.remote.port = test.local.host or client.remote.host, test.local.port
            # The server's rates are its own where they differ, as when it received less than was sent.
            if test.rows in ([], client.rows) and (client.failure or not test.failure):
                part.record.rdma_tests = []
    for part in parts:
        for test in part.record.rdma_tests:
            _add_flow(part.record, test)


def _name_hosts(test: RdmaTest, part: FileRecord) -> None:
    in_name = hosts_in_name(part.file)
    test.local.host = test.local.host or machine_name(part.record.host.name)
    # A run has two hosts, and its record belongs to neither.
    part.record.host.name = None
    if len(in_name) == 2:
        client, server = in_name
        test.local.host = test.local.host or (server if test.is_server else client)
        test.remote.host = client if test.local.host == server else server
    elif len(in_name) == 1 and in_name[0] != test.remote.host:
        test.local.host = test.local.host or in_name[0]
    if test.is_loopback:
        test.remote.host = test.local.host


def _add_flow(record: Record, test: RdmaTest) -> None:
    if test.best_gb_s is None and not test.failure:
        return
    src, dst = (test.remote, test.local) if test.is_server else (test.local, test.remote)
    if test.program == "ib_read_bw":
        src, dst = dst, src
    flow = NetworkFlow(
        src_node=src.host, src_port=src.port, dst_node=dst.host, dst_port=dst.port, test=test.name, origin=test.origin
    )
    if test.failure:
        flow.failure, flow.detail = "error", test.failure
    else:
        # --run_infinitely prints one size again and again.
        by_size: dict[int, list[float]] = defaultdict(list)
        for row in test.rows:
            by_size[row.size_bytes].append(row.gb_s or 0)
        flow.gb_s = max(map(median, by_size.values()))
    hosts = sorted({end.host for end in (src, dst) if end.host})
    record.network = Network(nodes=[NetworkNode(name=host) for host in hosts], flows=[flow])


def _let_the_flows_tell_of_failures(parts: Sequence[FileRecord]) -> None:
    """In a sweep, a pair that fails is a result, which a `warn` may report. Alone, it is work that didn't finish."""
    failed = [part.record for part in parts if any(flow.failure for flow in _flows_of(part))]
    told = [omission for record in failed for omission in record.omissions if is_unfinished_work(omission)]
    for record in failed:
        record.omissions = [omission for omission in record.omissions if not is_unfinished_work(omission)]
    if told:
        text = (
            f"{count_of(len(failed), 'run')} between hosts, the first on this line, didn't end. Run those pairs again."
        )
        failed[0].omissions.append(Omission(text=text, blocks_pass=True, leaves_warn=True, origin=told[0].origin))


def _flows_of(part: FileRecord) -> list[NetworkFlow]:
    return part.record.network.flows if part.record.network else []
