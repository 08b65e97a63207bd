"""Everything that is known of one node."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from gpuproof.record.base import Evidence, Model, Origin
from gpuproof.record.events import Event
from gpuproof.record.expectations import Expectation
from gpuproof.record.finding import Finding
from gpuproof.record.health import Health, Xid
from gpuproof.record.host_tests import HostTest
from gpuproof.record.inventory import ClaimedPath, Gpu, Host, PciGpu
from gpuproof.record.network import Network
from gpuproof.record.ordered import Census, Order
from gpuproof.record.ports import Port
from gpuproof.record.ranks import RankReport
from gpuproof.record.rdma_tests import RdmaTest
from gpuproof.record.run import HealthCheck, Incident, Omission, Run, Source, Step
from gpuproof.record.sharing import Sharing
from gpuproof.record.telemetry import Mark, Series
from gpuproof.record.transfers import Latency, Transfer
from gpuproof.record.workloads import Collective, ComputeTest, MemoryTest, SoakSummary


class Record(Model):
    """Raw results, from which findings are derived each time."""

    format: Literal["gpuproof-record"] = "gpuproof-record"
    version: Literal[2] = 2
    simulated: bool = False
    gpuproof_version: str | None = None
    started_at: datetime | None = None
    command: str | None = None
    """The job that was watched."""
    sources: list[Source] = []
    runs: list[Run] = []
    """Those that were merged, so that a good one can't hide a bad one. Empty if the record is a single run."""
    steps: list[Step] = []
    health_check: HealthCheck | None = None
    host: Host = Field(default_factory=Host)
    gpus: list[Gpu] = []
    gpus_not_chosen: list[int] = []
    """Visible GPUs that --gpus left out."""
    censuses: list[Census] = []
    """One for each check."""
    topology: list[ClaimedPath] = []
    pci_gpus: list[PciGpu] = []
    """Those that lspci lists. The driver may not offer them, so they don't count as present."""
    transfers: list[Transfer] = []
    latencies: list[Latency] = []
    sharing: Sharing | None = None
    copy_time_s: float | None = None
    memory: list[MemoryTest] = []
    compute: list[ComputeTest] = []
    collectives: list[Collective] = []
    soak: list[SoakSummary] = []
    host_tests: list[HostTest] = []
    """One for each check that ran the step `host`."""
    telemetry: list[Series] = []
    marks: list[Mark] = []
    health: list[Health] = []
    xids: list[Xid] = []
    events: list[Event] = []
    ports: list[Port] = []
    rdma_tests: list[RdmaTest] = []
    rank_reports: list[RankReport] = []
    incidents: list[Incident] = []
    omissions: list[Omission] = []
    other_hosts: list["Record"] = []
    """The other machines of a job, each with what its own files show."""
    network: Network | None = None
    """Traffic between nodes. Its nodes hold their own ports."""
    expectations: list[Expectation] = []
    orders: list[Order] = []
    """At most one, unless records with different orders were merged."""
    named_model: str | None = None
    """What the user gave as --gpu."""
    stored_findings: list[Finding] = []
    """Those whose evidence is gone: of earlier health checks, or of files that a record of version 1 merged."""

    @property
    def is_health_check(self) -> bool:
        """It holds nothing but runs of `gpuproof health`."""
        return all(run.is_health_check for run in self.all_runs())

    @property
    def is_of_host_alone(self) -> bool:
        """All that it holds is `check --only host`, which asks nothing of the GPUs."""
        return all([step.name for step in run.steps] == ["inventory", "host"] for run in self.all_runs())

    def all_runs(self) -> list[Run]:
        """The runs, which the `run` of each figure counts from 0."""
        if self.runs:
            return self.runs
        is_health_check = self.health_check is not None
        return [
            Run.model_construct(
                steps=self.steps, is_health_check=is_health_check, gpus=self.gpus, topology=self.topology
            )
        ]

    def place_of(self, figure: Evidence, run: int | None = None) -> Origin | None:
        """Where to look for a figure: its line or, for one of several checks, that check's file."""
        run = figure.run if run is None else run
        file = self.runs[run].file if run < len(self.runs) else None
        return figure.origin or (Origin(file=file) if file else None)

    def gpu(self, index: int) -> Gpu:
        """The GPU with this index; one with no details if the record holds none."""
        if 0 <= index < len(self.gpus) and self.gpus[index].index == index:
            return self.gpus[index]
        return next((gpu for gpu in self.gpus if gpu.index == index), None) or Gpu(index=index)

    def usable_gpus(self) -> list[int]:
        """The GPUs that can be measured: not busy with other work, and not lost."""
        lost = {gpu for incident in self.incidents if incident.kind == "gpu-lost" for gpu in incident.gpus}
        return [gpu.index for gpu in self.gpus if not gpu.busy and gpu.index not in lost]
