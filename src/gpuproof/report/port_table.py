"""A node's network ports, each with what it is for and the GPU beside it."""

from gpuproof.analysis.links.normal_rates import name_link
from gpuproof.analysis.ports.counter_limits import PORT_LIMITS
from gpuproof.analysis.ports.rules import like_ports_of
from gpuproof.record.port_roles import Role
from gpuproof.record.ports import Port
from gpuproof.record.record import Record
from gpuproof.report.tables import Table, if_known, tabulate


class PlacedPort(Port):
    role: Role
    nearest_gpu: int | None


def placed_ports(record: Record) -> list[PlacedPort]:
    roles = {id(port): group.role for group in like_ports_of(record) for port in group.ports}
    indices = {gpu.bus_id: gpu.index for gpu in record.gpus if gpu.bus_id}
    return [
        PlacedPort(**dict(port), role=roles[id(port)], nearest_gpu=indices.get(port.nearest_gpu_bus_id or ""))
        for port in record.ports
    ]


def ports_table(record: Record) -> Table | None:
    return tabulate(
        "Network ports",
        placed_ports(record),
        {
            "Port": lambda port: port.name,
            "Kind": lambda port: port.link_layer,
            "Use": lambda port: port.role,
            "State": lambda port: "gone" if port.is_gone else port.state,
            "Gb/s": lambda port: if_known(port.gbit_s, "{:g}".format),
            "PCIe": lambda port: if_known(port.pcie, name_link),
            "GPU": lambda port: port.nearest_gpu,
            "New errors": _new_errors,
        },
        "The use is inferred: rails carry the GPUs' traffic. The rates are as reported, and no traffic was sent.",
    )


def _new_errors(port: Port) -> int | None:
    growths = [growth for limit in PORT_LIMITS if (growth := port.growth_of(limit.counter)) is not None]
    return sum(growths) if growths else None
