"""Run `check` on many nodes, and keep each record as it arrives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuproof.fleet.folder import FleetFolder, VerdictOf, blank_record, note_problem
from gpuproof.fleet.host_placeholder import with_host_name
from gpuproof.fleet.launch import HostReply, run_all
from gpuproof.fleet.replies import read_reply
from gpuproof.fleet.session import Engine
from gpuproof.record.expectations import Expectation
from gpuproof.record.ordered import Order
from gpuproof.record.record import Record

_SAME_GPUS = (
    "Another host name led to the same GPUs, so one machine went unchecked. Check the names and ssh's settings."
)


@dataclass(frozen=True)
class Plan:
    """How each node is to be checked."""

    engine: Engine
    command: Sequence[str]
    """What starts gpuproof on a node."""
    options: Sequence[str]
    """Those of `check`."""
    simulated: bool
    expectations: Sequence[Expectation]
    orders: Sequence[Order]
    parallel: int
    timeout_s: float

    def command_for(self, host: str) -> list[str]:
        return with_host_name([*self.command, "check", *self.options, "-o", "-"], host)


def collect(
    hosts: Sequence[str],
    plan: Plan,
    folder: FleetFolder,
    on_record: Callable[[str, Record], None],
    verdict_of: VerdictOf,
) -> None:
    keeper = _RecordKeeper(hosts, plan, folder, verdict_of)

    def on_reply(reply: HostReply) -> None:
        on_record(reply.host, keeper.keep(reply))

    commands = {host: plan.command_for(host) for host in hosts}
    run_all(plan.engine, commands, on_reply, parallel=plan.parallel, timeout_s=plan.timeout_s)


class _RecordKeeper:
    """Decides which record a host has in the folder once it has replied: the new one, an earlier one or a blank."""

    def __init__(self, hosts: Sequence[str], plan: Plan, folder: FleetFolder, verdict_of: VerdictOf) -> None:
        self._plan, self._folder, self._verdict_of = plan, folder, verdict_of
        self._host_of_gpu: dict[str, str] = {}
        # The hosts that an earlier run finished count too, or a second name for one of them would pass when resumed.
        for host in sorted(folder.roster().keys() - set(hosts)):
            if record := folder.record_of(host):
                self._host_of_gpu |= dict.fromkeys(_gpus_in(record), host)

    def keep(self, reply: HostReply) -> Record:
        host = reply.host
        record, problem = read_reply(reply)
        earlier = self._folder.record_of(host)
        earlier_failure = earlier if earlier and self._verdict_of(earlier) == "fail" else None
        if record is None:
            record = self._known_so_far(host)
        elif (cause := _why_no_gpu(record)) and earlier and (earlier.gpus or earlier_failure):
            record, problem = self._known_so_far(host), cause
        elif other_hosts := self._claim_gpus(record, host):
            # Nothing tells which of the names went astray.
            problem = _SAME_GPUS
            for other in other_hosts:
                self._folder.keep(other, self._known_so_far(other), problem)
        self._add_what_the_node_lacks(record, host)
        note_problem(record, problem)
        # The fault may come and go, so only a retest that reaches a verdict replaces its evidence.
        if earlier_failure and self._verdict_of(record) == "incomplete":
            record = earlier_failure
        self._folder.keep(host, record, problem)
        return record

    def _claim_gpus(self, record: Record, host: str) -> set[str]:
        """Note the record's GPUs as this host's, and give the other hosts that had reported any of them first."""
        return {self._host_of_gpu.setdefault(uuid, host) for uuid in _gpus_in(record)} - {host}

    def _add_what_the_node_lacks(self, record: Record, host: str) -> None:
        # Hosts that simulate one node file share its seed, and would be taken for one machine.
        if record.simulated or not self._plan.engine.commands_know_their_host:
            record.host.name = host
        if record.gpus:
            record.expectations, record.orders = list(self._plan.expectations), list(self._plan.orders)

    def _known_so_far(self, host: str) -> Record:
        """What the host had measured before, if anything."""
        earlier = self._folder.record_of(host)
        return earlier if earlier and earlier.gpus else blank_record(host, simulated=self._plan.simulated)


def _gpus_in(record: Record) -> frozenset[str]:
    return frozenset(gpu.uuid for gpu in record.gpus if gpu.uuid and not record.simulated)


def _why_no_gpu(record: Record) -> str | None:
    """The cause of a check that couldn't start, if that is all that its record holds."""
    if record.gpus or record.incidents or record.xids:
        return None
    return next((step.reason for step in record.steps if step.status == "failed"), None)
