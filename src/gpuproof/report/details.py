"""Every table of a report, which --verbose adds."""

from dataclasses import dataclass

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.links.survey import LinkSurvey
from gpuproof.analysis.placement.place import common_placements
from gpuproof.analysis.sharing import describe_validation
from gpuproof.record.record import Record
from gpuproof.report import facts, gpu_tables, link_tables
from gpuproof.report.host_table import host_table
from gpuproof.report.network.cluster_wording import judged_network
from gpuproof.report.placement import placement_gain_figure, placement_gpus, placement_rate, placement_title
from gpuproof.report.port_table import ports_table
from gpuproof.report.tables import Table
from gpuproof.text import name_gpus


@dataclass(frozen=True)
class CopyMatrix:
    """Each form lays it out in its own way."""

    record: Record
    links: LinkSurvey

    @property
    def title(self) -> str:
        is_two_way = all(rate.way == "two-way" for rate in self.links.rates.best.values())
        return f"Copies from row to column{', both ways at once' if is_two_way else ''}, GB/s"


def all_details(judgement: Judgement) -> list[Table | CopyMatrix]:
    record, links = judgement.record, judgement.links
    tables = [
        *_cluster_tables(judgement),
        link_tables.paths_table(judgement),
        link_tables.together_table(judgement),
        link_tables.sizes_table(judgement),
        _placements_table(judgement),
        gpu_tables.memory_table(record),
        gpu_tables.compute_table(record),
        gpu_tables.collectives_table(record),
        *gpu_tables.telemetry_tables(judgement),
        gpu_tables.xid_table(record),
        gpu_tables.identity_table(record),
        ports_table(record),
        host_table(record),
        facts.steps_table(record),
        facts.facts_table(record),
    ]
    has_paths = len(record.gpus) > 1 and (links.rates.best or links.broken)
    return [*([CopyMatrix(record, links)] if has_paths else []), *(table for table in tables if table and table.rows)]


def _cluster_tables(judgement: Judgement) -> list[Table]:
    if (network := judged_network(judgement)) is None:
        return []
    # Imported here, since few records need them and start-up counts.
    from gpuproof.analysis.network.trials import trials_of
    from gpuproof.report.network.cluster_tables import cluster_tables

    return cluster_tables(judgement, network, trials_of(network))


def _placements_table(judgement: Judgement) -> Table:
    placements, sharing = common_placements(judgement), judgement.record.sharing
    rows = []
    for placement in placements:
        figures = [placement_rate(placement), placement_gain_figure(placement), placement.basis]
        rows.append([placement_title(placement), placement_gpus(placement), *figures])
    note = "GB/s is the slowest copy, and the gain is over the first GPUs. `gpuproof place` gives the lines to paste."
    if left_out := {gpu for placement in placements for gpu in placement.left_out}:
        note += f" Left out as faulty or unmeasured: {name_gpus(left_out)}."
    if sharing and sharing.validation:
        note += f" {describe_validation(sharing.validation)}"
    return Table("Where to place a job", ["Job", "GPUs", "GB/s", "Gain", "Basis"], rows, note)
