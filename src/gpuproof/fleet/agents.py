"""A real cluster: one agent on each node, and the rounds in which they meet."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from gpuproof.fleet.agent_calls import AgentCalls, Dropout
from gpuproof.fleet.handle import STOP_GRACE_S
from gpuproof.fleet.host_placeholder import with_host_name
from gpuproof.fleet.session import Engine, Session
from gpuproof.record.agent_messages import AgentSettings, Reply, Request
from gpuproof.record.meetings import Meeting, Outcome
from gpuproof.record.network import NetworkFlow, NetworkNode, Pair, RailAllReduce

# Slurm may queue for a minute, and then run a prolog.
_START_PATIENCE_S = 90.0
# The driver and then NCCL may each take three minutes to start. Their own deadlines say more, so they come first.
_OPEN_DEADLINE_S = {"tcp": 30.0, "nccl": 420.0}
# Beyond a transport's own deadline, for a loaded node and the way back.
_MARGIN_S = 10.0


@dataclass(frozen=True)
class _Ring:
    rail: int
    hosts: Sequence[str]
    is_all_reduce: bool = False


_HostAndRail = tuple[str, int]


class AgentCluster:
    """The `Cluster` of `node/network/protocol.py`, which says what each method does."""

    def __init__(self, session: Session, timeout_s: float) -> None:
        self.nodes = [NetworkNode(name=host) for host in session.handles]
        self._number_of = {host: number for number, host in enumerate(session.handles)}
        self._calls = AgentCalls(session, timeout_s, self._note_dropout)
        self._timeout_s = timeout_s
        self._connect_deadline_s = self._run_deadline_s = 0.0
        self._port_at: dict[_HostAndRail, str] = {}

    def start(self, settings: AgentSettings, on_progress: Callable[[int], None]) -> None:
        """`on_progress` is told how many nodes have answered or dropped out."""
        # One silent node mustn't use up a short run, and a long one may wait longer.
        patience_s = max(min(_START_PATIENCE_S, self._timeout_s / 3), self._timeout_s / 20)
        self._calls.await_greetings(patience_s, on_progress)
        request = Request(action="open", settings=settings)
        replies = self._calls.ask_each(self._number_of, request, _OPEN_DEADLINE_S[settings.transport])
        self._connect_deadline_s = max((each.connect_deadline_s for each in replies.values()), default=0) + _MARGIN_S
        self._run_deadline_s = max((each.run_deadline_s for each in replies.values()), default=0) + _MARGIN_S
        self._note_looks(replies)

    def look_again(self) -> None:
        self._note_looks(self._calls.ask_each(self._number_of, Request(action="look"), self._connect_deadline_s))

    def run_pairs(self, pairs: Sequence[Pair]) -> list[NetworkFlow]:
        rings = [_Ring(pair.rail, (pair.first, pair.second)) for pair in pairs]
        outcomes = self._run_round(rings)
        flows = []
        for ring in self._with_all_alive(rings):
            first, second = ring.hosts
            for src, dst in ((first, second), (second, first)):
                flow = NetworkFlow(
                    src_node=src,
                    src_port=self._port_at[src, ring.rail],
                    dst_node=dst,
                    dst_port=self._port_at[dst, ring.rail],
                    **outcomes[dst, ring.rail].model_dump(include={"gb_s", "wrong_bytes", "failure", "detail"}),
                )
                flows.append(flow)
        return flows

    def run_all_reduce(self, nodes: Sequence[str], rails: Sequence[int]) -> list[RailAllReduce]:
        rings = [_Ring(rail, nodes, is_all_reduce=True) for rail in rails]
        outcomes = self._run_round(rings)
        return [
            _all_reduce_result(ring.rail, [outcomes[host, ring.rail] for host in nodes])
            for ring in self._with_all_alive(rings)
        ]

    def _run_round(self, rings: Sequence[_Ring]) -> dict[_HostAndRail, Outcome]:
        """Offer, connect and run. Each step waits for all nodes, so that the flows start together."""
        offered = _meetings_by_host(self._with_all_alive(rings), {})
        rendezvous_ids = self._offer(offered)

        # Nobody waits for a node that has dropped out meanwhile.
        joined = _meetings_by_host(self._with_all_alive(rings), rendezvous_ids)
        requests = {host: Request(action="connect", meetings=joined.get(host, [])) for host in offered}
        self._calls.ask(requests, self._connect_deadline_s)

        outcomes: dict[_HostAndRail, Outcome] = {}
        for host, reply in self._calls.ask_each(offered, Request(action="run"), self._run_deadline_s).items():
            for meeting in joined.get(host, []):
                outcomes[host, meeting.rail] = _outcome_on(meeting.rail, reply)
        return outcomes

    def _offer(self, meetings_of: dict[str, list[Meeting]]) -> dict[_HostAndRail, str]:
        """The rendezvous id by which the others reach each endpoint."""
        requests = {host: Request(action="offer", meetings=meetings) for host, meetings in meetings_of.items()}
        rendezvous_ids = {}
        for host, reply in self._calls.ask(requests, self._connect_deadline_s).items():
            for meeting, rendezvous_id in zip(meetings_of[host], reply.rendezvous_ids, strict=False):
                rendezvous_ids[host, meeting.rail] = rendezvous_id
        return rendezvous_ids

    def _with_all_alive(self, rings: Sequence[_Ring]) -> list[_Ring]:
        return [ring for ring in rings if all(map(self._calls.is_alive, ring.hosts))]

    def _note_looks(self, replies: dict[str, Reply]) -> None:
        for host, reply in replies.items():
            if reply.node:
                reply.node.name = host
                self.nodes[self._number_of[host]] = reply.node
                self._port_at |= {(host, endpoint.rail): endpoint.name for endpoint in reply.node.endpoints}

    def _note_dropout(self, host: str, dropout: Dropout) -> None:
        node = self.nodes[self._number_of[host]]
        node.problem, node.stopped_answering = dropout.problem, dropout.stopped_answering


@contextmanager
def start_agents(
    engine: Engine, hosts: Sequence[str], command: Sequence[str], timeout_s: float
) -> Iterator[AgentCluster]:
    """Leaving the block ends them. Once `timeout_s` has passed, the cluster's calls raise `OutOfTime`."""

    def argv_of(host: str) -> list[str]:
        return with_host_name([*command, "agent"], host)

    # The run's own deadline comes first, so that no node is blamed for it.
    with engine.start(hosts, argv_of, timeout_s + STOP_GRACE_S) as session:
        yield AgentCluster(session, timeout_s)


def _meetings_by_host(rings: Sequence[_Ring], rendezvous_ids: dict[_HostAndRail, str]) -> dict[str, list[Meeting]]:
    meetings = defaultdict(list)
    for ring in rings:
        for rank, host in enumerate(ring.hosts):
            next_host = ring.hosts[(rank + 1) % len(ring.hosts)]
            meeting = Meeting(
                rail=ring.rail,
                rank=rank,
                rank_count=len(ring.hosts),
                is_all_reduce=ring.is_all_reduce,
                first_rendezvous_id=rendezvous_ids.get((ring.hosts[0], ring.rail), ""),
                next_rendezvous_id=rendezvous_ids.get((next_host, ring.rail), ""),
            )
            meetings[host].append(meeting)
    return dict(meetings)


def _outcome_on(rail: int, reply: Reply) -> Outcome:
    for outcome in reply.outcomes:
        if outcome.rail == rail:
            return outcome
    return Outcome(rail=rail, failure="error", detail="The receiving node gave no result.")


def _all_reduce_result(rail: int, outcomes: Sequence[Outcome]) -> RailAllReduce:
    """A ring is as fast as its slowest rank. An error makes the other ranks hang, so it is the better account."""
    result = RailAllReduce(rail=rail)
    if counts := [each.wrong_bytes for each in outcomes if each.wrong_bytes is not None]:
        result.wrong_bytes = sum(counts)
    rates_gb_s = [each.gb_s for each in outcomes if each.gb_s is not None]
    if failed := [each for each in outcomes if each.failure]:
        first = next((each for each in failed if each.failure == "error"), failed[0])
        result.failure, result.detail = first.failure, first.detail
    elif len(rates_gb_s) == len(outcomes):
        result.bus_gb_s = min(rates_gb_s)
    return result
