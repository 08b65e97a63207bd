"""The page on a node or a network: its outline, with pictures in place of most tables."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

from gpuproof.analysis.assessment import Judgement
from gpuproof.analysis.network.trials import trials_of
from gpuproof.analysis.placement.place import common_placements
from gpuproof.analysis.sharing import describe_validation, shared_links
from gpuproof.record.finding import Finding
from gpuproof.record.network import Network
from gpuproof.report import facts, gpu_tables, link_tables, placement, wording
from gpuproof.report.details import CopyMatrix
from gpuproof.report.host_table import HOST_TITLE, host_table
from gpuproof.report.html import bars, page_tables
from gpuproof.report.html.diagram import link_diagram, unknown_sharing
from gpuproof.report.html.pictures import blamed_gpus, named_by, sections_showing
from gpuproof.report.html.plots import Plot, collectives_plot, size_plot
from gpuproof.report.html.render import render
from gpuproof.report.html.timeline import Timeline, Zoom, compute_plot, timeline
from gpuproof.report.matrix import pair_matrix, path_faults
from gpuproof.report.network.cluster_tables import cluster_tables
from gpuproof.report.network.cluster_wording import judged_network
from gpuproof.report.network.node_matrix import node_matrix
from gpuproof.report.network.problems import on_nodes
from gpuproof.report.outline import Section, outline_of
from gpuproof.report.tables import Table

_Contents = dict[str, dict[str, object]]
"""The arguments of each picture section's macro. A section in which all are empty is left out."""

# A phone takes seconds to lay out a row for each of 1,000 nodes.
_MOST_CLUSTER_ROWS = 128

# In the order of the page. Each has a macro of its name in sections.html.
_PICTURE_TITLES = {
    "network": "Rates between nodes",
    "pairs": "GPU-GPU copies",
    "host": "CPU-GPU copies",
    "under_load": "Copies under load",
    "sharing": "Shared links",
    "together": "Copies at once",
    "sizes": "Bandwidth by copy size",
    "placements": "Where to place a job",
    "memory": "GPU memory",
    "compute": "Matmul",
    "collectives": "NCCL collectives",
    "telemetry": "Utilisation, heat and power",
    "health": "Error counters",
    "gpus": "The GPUs",
    "machine": HOST_TITLE,
    "method": "Versions and method",
}


def render_page(judgement: Judgement) -> str:
    """One file that opens offline."""
    hot_or_slow = blamed_gpus("telemetry", judgement)
    sensors = timeline(judgement, hot_or_slow)
    plots = {
        "sizes": size_plot(judgement.record),
        "compute": compute_plot(judgement.record, blamed_gpus("compute", judgement) | hot_or_slow),
        "collectives": collectives_plot(judgement.record),
        "telemetry": sensors.plot if sensors else None,
    }
    return _render("page.html", judgement, {name: plot for name, plot in plots.items() if plot}, sensors)


def render_fragment(judgement: Judgement) -> str:
    """The report without its plots, and so without a script, for a notebook."""
    return _render("fragment.html", judgement, {}, None)


def _render(template: str, judgement: Judgement, plots: Mapping[str, Plot], sensors: Timeline | None) -> str:
    network = judged_network(judgement)
    contents = _link_contents(judgement) | _gpu_contents(judgement, plots)
    contents["network"] = _network_contents(judgement, network, has_script=template == "page.html") if network else {}
    pictures = {name: title for name, title in _PICTURE_TITLES.items() if any(contents[name].values())}
    outline = outline_of(judgement, verbose=True)
    before, after = _around_pictures(outline.sections, set(_titles_shown(judgement, contents)))

    def pictures_of(finding: Finding) -> list[str]:
        """A finding that no picture shows leads to the list of GPUs, which tells the provider which card it is."""
        shown = [name for name in sections_showing(finding, judgement) if name in pictures]
        if network and "network" in pictures and on_nodes([finding], network):
            return shown or ["network"]
        return shown or (["gpus"] if "gpus" in pictures else [])

    def zooms_of(finding: Finding) -> list[Zoom]:
        return sensors.zooms[judgement.findings.index(finding)] if sensors else []

    return render(
        f"html/templates/{template}",
        judgement=judgement,
        outline=outline,
        before_pictures=before,
        after_pictures=after,
        record=judgement.record,
        is_cluster=network is not None,
        pictures=pictures,
        contents=contents,
        plots=plots,
        figures={name: plot.figure for name, plot in plots.items()},
        faults=path_faults(judgement.record, judgement.links),
        pictures_of=pictures_of,
        zooms_of=zooms_of,
        faulty_in=partial(blamed_gpus, judgement=judgement),
        named_by=partial(named_by, judgement=judgement),
        describe_validation=describe_validation,
        wording=wording,
        placement_wording=placement,
    )


def _around_pictures(sections: list[Section], shown: set[str]) -> tuple[dict[str, Section], dict[str, Section]]:
    """By their ids on the page. The pictures stand where the details start, in place of those that they show."""
    before: dict[str, Section] = {}
    after: dict[str, Section] = {}
    side = before
    for number, section in enumerate(sections):
        if section.key != "details":
            side[section.key] = section
            continue
        side = after
        if section.title not in shown and not isinstance(section.body, CopyMatrix):
            side[f"details-{number}"] = section
    return before, after


def _titles_shown(judgement: Judgement, contents: _Contents) -> Iterator[str]:
    """Of the tables that the picture sections hold, or draw in another way."""
    for arguments in contents.values():
        for argument in arguments.values():
            for item in argument if isinstance(argument, list) else [argument]:
                if isinstance(item, Table):
                    yield item.title
    yield _PICTURE_TITLES["placements"]
    yield link_tables.paths_table(judgement).title
    yield link_tables.together_table(judgement).title
    yield facts.facts_table(judgement.record).title


def _network_contents(judgement: Judgement, network: Network, *, has_script: bool) -> dict[str, object]:
    trials, tables = trials_of(network), []
    for table in cluster_tables(judgement, network, trials):
        if left_out := len(table.rows[_MOST_CLUSTER_ROWS:]):
            note = f"{table.note} {left_out:,} more with --verbose."
            tables.append(replace(table, rows=table.rows[:_MOST_CLUSTER_ROWS], note=note))
        else:
            tables.append(table)
    return {"matrix": node_matrix(judgement, network, trials) if has_script else None, "tables": tables}


def _link_contents(judgement: Judgement) -> _Contents:
    record, links = judgement.record, judgement.links
    matrix, paths, sizes = pair_matrix(links), link_tables.paths_table(judgement), link_tables.sizes_table(judgement)
    host_charts = bars.host_charts(judgement)
    # With one column of figures the table only repeats a picture.
    by_method = paths if paths.rows and (len(paths.header) > 2 or not (matrix or host_charts)) else None
    is_of_pairs = bool(matrix or links.rates.peer)
    gpus = [gpu.index for gpu in record.gpus]
    unknown = unknown_sharing(judgement.ledger, gpus)
    return {
        "pairs": {"matrix": matrix, "by_method": by_method if is_of_pairs else None},
        "host": {"charts": host_charts, "by_method": None if is_of_pairs else by_method},
        "under_load": {"charts": bars.under_load_charts(links), "links": page_tables.hot_links_table(record)},
        "sharing": {"diagram": link_diagram(gpus, links.groups, shared_links(record, links), unknown)},
        "together": {"charts": bars.together_charts(judgement)},
        "sizes": {"table": sizes if sizes.rows else None},
        "placements": {"choices": common_placements(judgement)},
    }


def _gpu_contents(judgement: Judgement, plots: Mapping[str, Plot]) -> _Contents:
    record = judgement.record
    slow_matmul = named_by("slow-compute", judgement) | blamed_gpus("telemetry", judgement)
    return {
        "memory": {
            "charts": bars.memory_charts(record, named_by("slow-memory", judgement)),
            "tables": _known(gpu_tables.memory_table(record), page_tables.hot_memory_table(record)),
        },
        "compute": {
            "charts": bars.compute_charts(record, slow_matmul),
            "tables": _known(page_tables.timed_matmul_table(record), page_tables.data_types_table(record)),
        },
        "collectives": {"table": gpu_tables.collectives_table(record)},
        "telemetry": {"has_plot": "telemetry" in plots, "tables": gpu_tables.telemetry_tables(judgement)},
        "health": {"counters": gpu_tables.health_table(record), "xids": gpu_tables.xid_table(record)},
        "gpus": {
            "inventory": gpu_tables.inventory_table(record),
            "tables": _known(gpu_tables.identity_table(record), page_tables.uplinks_table(record)),
        },
        "machine": {"table": host_table(record)},
        "method": {"facts": facts.machine_facts(record), "steps": facts.steps_table(record)},
    }


def _known(*tables: Table | None) -> list[Table]:
    return [table for table in tables if table]
