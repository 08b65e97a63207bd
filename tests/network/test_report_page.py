"""The matrix of nodes: its data, and what Chromium draws from it."""

import json
import re
import shutil
from itertools import accumulate

import pytest
from network.reported import built_in, changed, described, imported
from report.test_browser import DEVICES, HIDDEN, QUIET

CHROMIUM = shutil.which("chromium")
FAULTS = [{"kind": "hung-node", "parts": ["node2"]}, {"kind": "corrupt-port", "parts": ["node5/mlx5_1"]}]
# The red, green, blue and opacity near a corner of a cell, where no figure is written.
COLOUR = """([x, y]) => [...document.querySelector("canvas").getContext("2d").getImageData(x, y, 1, 1).data]"""


def matrix_of(assessment):
    return json.loads(re.search(r'<script id="node-matrix"[^>]*>(.*?)</script>', assessment.to_html())[1])


def cells_of(matrix, layer):
    nodes = matrix["nodes"]
    numbers = (divmod(number, len(nodes)) for number in accumulate(layer["steps"]))
    return {frozenset((nodes[a], nodes[b])): value for (a, b), value in zip(numbers, layer["values"], strict=True)}


def test_a_cell_is_the_worst_flow_of_its_pair_and_untested_pairs_have_none():
    assessment = built_in("faulty-32")
    matrix, worst = matrix_of(assessment), {}
    for flow in assessment.record.network.flows:
        if flow.src_port == "mlx5_2":
            pair = frozenset((flow.src_node, flow.dst_node))
            worst[pair] = min(flow.gb_s, worst.get(pair, flow.gb_s))
    assert [layer["name"] for layer in matrix["layers"]] == [f"mlx5_{rail}" for rail in range(8)]
    assert cells_of(matrix, matrix["layers"][2]) == pytest.approx(worst, abs=0.051)
    assert len(worst) < 32 * 31 / 2


def test_nodes_stand_with_their_groups():
    assessment = built_in("oversubscribed-32")
    matrix = matrix_of(assessment)
    bounds = zip([0, *matrix["group_ends"]], matrix["group_ends"], strict=False)
    assert [matrix["nodes"][start:end] for start, end in bounds] == [group.nodes for group in assessment.network.groups]
    assert len(set(matrix["nodes"])) == 32


def test_a_flow_that_failed_has_a_word_and_no_rate():
    matrix = matrix_of(described(nodes=8, rails=2, fault=FAULTS))
    cells = cells_of(matrix, matrix["layers"][1])
    assert {value for pair, value in cells.items() if "node2" in pair} == {"hung"}
    assert {value for pair, value in cells.items() if "node5" in pair and "node2" not in pair} == {"wrong data"}
    assert [matrix["nodes"][place] for place in matrix["blamed"]] == ["node2", "node5"]


def test_each_finding_leads_to_the_matrix():
    assessment = built_in("faulty-32")
    page = assessment.to_html()
    assert page.count('See <a href="#network">') == len(assessment.findings)
    assert '<section id="network">' in page
    assert "<script" not in assessment._repr_html_()


def test_a_node_s_name_is_never_markup():
    page = imported(["a1", "a2", '</script><b id="planted">'], slow=['</script><b id="planted">']).to_html()
    assert '<b id="planted">' not in page


@pytest.fixture(scope="module")
def open_page(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    from playwright.sync_api import sync_playwright

    complaints = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET.split())

        def open_page(assessment, device):
            path = tmp_path_factory.mktemp("page") / "page.html"
            assessment.save_html(path)
            page = browser.new_page(offline=True, **DEVICES[device])
            page.set_default_timeout(120_000)
            page.on("pageerror", lambda error: complaints.append(error))
            page.goto(path.as_uri())
            return page

        yield open_page
        browser.close()
    assert complaints == []


def test_chromium_draws_each_kind_of_cell_in_its_own_way(open_page):
    def spoil(network):
        del network.flows[2]
        network.flows[0].gb_s, network.flows[0].failure = None, "error"
        network.flows[1].gb_s = 10

    page = open_page(changed(imported(["a1", "a2", "a3", "a4", "a5"]), spoil), "desktop")
    side_px, cell_px = page.evaluate("document.querySelector('canvas').width"), 44
    captions, colours = [], []
    for column in range(1, 5):
        x, y = side_px - (5 - column) * cell_px + 4, side_px - 5 * cell_px + 4
        page.locator("canvas").hover(position={"x": x, "y": y})
        captions.append(page.locator("#frame-network figcaption").inner_text())
        colours.append(tuple(page.evaluate(COLOUR, [x, y])))
    assert captions == [
        "a1 and a2, ib_write_bw: failed.",
        "a1 and a3, ib_write_bw: 10.0 GB/s, 21% of a sound pair's.",
        "a1 and a4: not tested.",
        "a1 and a5, ib_write_bw: 48.0 GB/s, 100% of a sound pair's.",
    ]
    assert len(set(colours)) == 4
    assert colours[2] == (0, 0, 0, 0)


def test_a_phone_shows_a_large_cluster_whole_and_zooms_in(open_page):
    page = open_page(described(nodes=200, rails=2, fault=FAULTS), "phone")
    caption, back = page.locator("#frame-network figcaption"), page.locator("#frame-network button")
    assert page.evaluate(HIDDEN) == []
    assert caption.inner_text().startswith("Each cell spans 2 nodes")
    page.locator("#frame-network select").select_option(label="mlx5_1")
    for _ in range(3):
        page.locator("canvas").tap(position={"x": 200, "y": 300})
    assert re.match(r"node\d+ and node\d+", caption.inner_text())
    back.tap()
    assert (caption.inner_text().startswith("Each cell spans"), back.is_hidden()) == (True, True)
