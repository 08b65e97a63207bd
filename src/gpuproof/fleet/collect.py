"""Run `check` on many nodes, and keep each record as it arrives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gpuproof.fleet.folder import FleetFolder, VerdictOf, blank_record, note_problem
from gpuproof.fleet.launch import Reply, run_all
from gpuproof.fleet.replies import read_reply
from gpuproof.fleet.session import Engine
from gpuproof.record.expectations import Expectation
from gpuproof.record.ordered import Order
from gpuproof.record.record import Record

HOST_PLACEHOLDER = "{host}"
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
        remote = [word.replace(HOST_PLACEHOLDER, host) for word in (*self.command, "check", *self.options)]
        return [*remote, "-o", "-"]


def collect(
    hosts: Sequence[str],
    plan: Plan,
    folder: FleetFolder,
    on_record: Callable[[str, Record], None],
    verdict_of: VerdictOf,
) -> None:
    # The hosts that an earlier run finished count too, or a second name for one of them would pass when resumed.
    finished = ((host, folder.record_of(host)) for host in sorted(folder.roster().keys() - set(hosts)))
    first_host_with = {uuid: host for host, record in finished if record for uuid in _gpus_in(record)}

    def keep(reply: Reply) -> None:
        record, problem = read_reply(reply)
        earlier = folder.record_of(reply.host)
        # The fault may come and go, so only a retest that reaches a verdict replaces its evidence.
        failing = earlier if earlier and verdict_of(earlier) == "fail" else None
        if record is None:
            record = _known_so_far(reply.host, plan, folder)
        elif (cause := _why_no_gpu(record)) and earlier and (earlier.gpus or failing):
            record, problem = _known_so_far(reply.host, plan, folder), cause
        elif others := {first_host_with.setdefault(uuid, reply.host) for uuid in _gpus_in(record)} - {reply.host}:
            # Nothing tells which of the names went astray.
            problem = _SAME_GPUS
            for other in others:
                folder.keep(other, _known_so_far(other, plan, folder), problem)
        if record.simulated or not plan.engine.commands_know_their_host:
            # Hosts that simulate one node file share its seed, and would be taken for one machine.
            record.host.name = reply.host
        if record.gpus:
            record.expectations, record.orders = list(plan.expectations), list(plan.orders)
        note_problem(record, problem)
        if failing and verdict_of(record) == "incomplete":
            record = failing
        folder.keep(reply.host, record, problem)
        on_record(reply.host, record)

    commands = {host: plan.command_for(host) for host in hosts}
    run_all(plan.engine, commands, keep, parallel=plan.parallel, timeout_s=plan.timeout_s)


def _gpus_in(record: Record) -> frozenset[str]:
    return frozenset(gpu.uuid for gpu in record.gpus if gpu.uuid and not record.simulated)


def _why_no_gpu(record: Record) -> str | None:
    """The cause of a check that couldn't start, if that is all that its record holds."""
    if record.gpus or record.incidents or record.xids:
        return None
    return next((step.reason for step in record.steps if step.status == "failed"), None)


def _known_so_far(host: str, plan: Plan, folder: FleetFolder) -> Record:
    """What the host had measured before, if anything."""
    earlier = folder.record_of(host)
    return earlier if earlier and earlier.gpus else blank_record(host, simulated=plan.simulated)
