"""Discovery may find a planted link though one of its parts is wrong, so each part is held to its own answer."""

from itertools import combinations, permutations, product

import numpy as np
import pytest

from gpuproof.contention.evidence import Alone, Evidence
from gpuproof.contention.experiments import Designer
from gpuproof.contention.fit import Fitter
from gpuproof.contention.flows import ONE_WAY_KINDS, Boundary, FlowSets, Paths, crossing_matrix, slot_of
from gpuproof.contention.model import LinkModel
from gpuproof.contention.search import Climber, around_groups, slowed_together
from gpuproof.contention.weights import weight_step
from gpuproof.record.sharing import Sharing
from gpuproof.record.transfers import Flow, Transfer

GPUS = range(6)
GROUPS = [[0, 1, 2], [3, 4, 5]]
PATHS = list(permutations(["host", *GPUS], 2))
GB_S = 20.0


def boundary(gpus, direction="in", carries="host", each_gpu=False):
    return Boundary(frozenset(gpus), direction, carries, each_gpu)


def timed(rates, **how):
    flows = [Flow(src=src, dst=dst, gb_s=gb_s) for (src, dst), gb_s in rates.items()]
    for flow in flows:
        flow.issuer = flow.dst if flow.is_peer and "method" not in how else None
    return Transfer(flows=flows, purpose="survey", **how)


def evidence_of(alone, together=(), groups=GROUPS, staged=(), blamed=(), gap=0):
    """`gap` is the share by which the two samples of each lone copy differ."""
    transfers = [timed({path: gb_s}) for path, gb_s in alone.items()]
    for flow in (transfer.flows[0] for transfer in transfers if gap):
        flow.samples_gb_s = [flow.gb_s, flow.gb_s * (1 + gap)]
    return Evidence([*transfers, *map(timed, together)], Alone(alone, groups, staged, blamed, ()), GPUS)


def even_paths(staged=()):
    is_staged = np.zeros((7, 7), dtype=bool)
    for src, dst in staged:
        is_staged[slot_of(src), slot_of(dst)] = True
    return Paths(np.full((7, 7), GB_S), is_staged)


def behind(links, sets):
    rates = [dict(zip(paths, FlowSets([paths], even_paths()).rates_gb_s(links), strict=True)) for paths in sets]
    return evidence_of(dict.fromkeys(PATHS, GB_S), rates)


def loads(gpus):
    return [("host", gpu) for gpu in gpus]


LOADS = [loads(gpus) for count in (2, 3, 4) for gpus in combinations(GPUS, count)]
PLANTED = boundary([1, 2, 4])


def crosses(link, src, dst):
    if link.carries != "all" and (link.carries == "host") != ("host" in (src, dst)):
        return False
    leaves, enters = (src in link.gpus and dst not in link.gpus), (dst in link.gpus and src not in link.gpus)
    return {"out": leaves, "in": enters, "both": leaves or enters}[link.direction]


@pytest.mark.parametrize(("direction", "carries"), list(product(["in", "out", "both"], ["host", "peer", "all"])))
def test_a_flow_loads_the_boundaries_that_its_legs_cross(direction, carries):
    link, staged = boundary([0, 1], direction, carries), [(0, 1), (1, 4), (5, 0)]
    legs = [[(src, "host"), ("host", dst)] if (src, dst) in staged else [(src, dst)] for src, dst in PATHS]
    expected = [sum(crosses(link, *leg) for leg in its_legs) for its_legs in legs]
    sets = FlowSets([[path] for path in PATHS], even_paths(staged))
    assert sets.loads_gb_s(link, np.ones(len(PATHS))).tolist() == expected
    assert crossing_matrix(link, sets.paths)[sets.src, sets.dst].tolist() == expected


def test_a_flows_claim_is_the_product_of_its_ends_weights():
    sets = FlowSets([[(0, 2), (1, 3)]], even_paths())
    weights = np.array([1, 1, 2, 2, 3, 1, 1.0])
    assert sets.rates_gb_s({boundary([0, 1], "out", "peer"): 24}, weights) == pytest.approx([6, 18])


def test_one_step_nearly_finds_the_weights():
    sets, weights = FlowSets(LOADS, even_paths()), np.array([1, 1.01, 1, 0.99, 1, 1, 1])
    links = {boundary(GPUS): 25}
    step = weight_step(sets, sets.rates_gb_s(links), None, sets.rates_gb_s(links, weights))
    assert step == pytest.approx(np.log(weights), abs=2e-4)


def test_noise_is_that_of_a_median_of_three():
    assert evidence_of({(0, 1): GB_S}, gap=0.01).noise == pytest.approx(0.007023, rel=1e-3)
    assert evidence_of({(0, 1): GB_S}, gap=0.01).agreement_share == pytest.approx(0.02809, rel=1e-3)
    assert evidence_of({(0, 1): GB_S}).noise == 0
    assert evidence_of({(0, 1): GB_S}).agreement_share == 0.01


def test_rates_of_one_kind_that_differ_by_noise_are_one_rate():
    alone = {(0, 1): 20.0, (0, 2): 20.3, (0, 3): 20.9, (0, 4): 20.1, ("host", 0): 20.2, (0, "host"): 20.1}
    paths = evidence_of(alone, blamed=[(0, 4)], gap=0.01).paths
    assert [paths.ceiling(path) for path in alone] == pytest.approx([20.15, 20.15, 20.9, 20.1, 20.2, 20.1])


@pytest.mark.parametrize(
    ("path", "gb_s"),
    [
        ((1, 0), 50),
        ((1, 2), 48),
        ((2, 4), 20),
        ((1, 4), 23),
        ((3, 5), 31),
        (("host", 5), 25),
        ((5, "host"), 27),
        ((2, 5), np.nan),
        ((4, 4), np.nan),
    ],
)
def test_a_path_that_never_ran_alone_is_like_its_reverse_or_its_class(path, gb_s):
    alone = {(0, 1): 50, (0, 2): 46, (0, 3): 20, (2, 5): 0, ("host", 0): 25, (0, "host"): 27}
    together = [{(1, 4): 23, (3, 4): 31, (4, 5): 29}]
    assert evidence_of(alone, together, blamed=[(2, 5)]).paths.ceiling(path) == pytest.approx(gb_s, nan_ok=True)


def test_the_reverse_of_a_staged_path_is_staged():
    staged = evidence_of({(0, 1): 9, (0, 2): 20}, staged=[(0, 1)]).paths.staged
    assert np.argwhere(staged).tolist() == [[1, 2], [2, 1]]


@pytest.mark.parametrize(
    ("how", "counts"),
    [
        ({}, True),
        ({"pinned": False}, False),
        ({"method": "kernel"}, False),
        ({"method": "staged"}, False),
        ({"size_bytes": 2**20}, False),
    ],
)
def test_only_large_copies_of_a_jobs_kind_are_fitted(how, counts):
    evidence = evidence_of(dict.fromkeys(PATHS, GB_S))
    assert bool(list(evidence.observe([timed({(0, 1): 9, (2, 3): 9}, **how)]))) == counts


def test_groups_are_joined_in_twos_only_on_request():
    evidence = evidence_of(dict.fromkeys(PATHS, GB_S), groups=[[0, 1], [2, 3], [4, 5]])
    plain = [{0, 1}, {2, 3}, {4, 5}, set(GPUS)]
    for unions, sets in ((False, plain), (True, [*plain, {0, 1, 2, 3}, {0, 1, 4, 5}, {2, 3, 4, 5}])):
        assert around_groups(evidence, unions=unions) == [boundary(s, *kind) for s in sets for kind in ONE_WAY_KINDS]


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        (
            {("host", 0): 10, ("host", 1): 10.3, ("host", 2): 19},
            {boundary([0, 1], "in", "host"), boundary([0, 1], "in", "all")},
        ),
        ({("host", 0): 10, ("host", 1): 11.7}, set()),
        (
            {(0, "host"): 10, (1, "host"): 10.3, (2, "host"): 11.5},
            {boundary(gpus, "out", carries) for gpus in ([0, 1], [0, 1, 2]) for carries in ("host", "all")},
        ),
        (
            {(0, 3): 10, (1, 4): 10},
            {boundary(*side, carries) for side in (([0, 1], "out"), ([3, 4], "in")) for carries in ("peer", "all")},
        ),
        ({("host", 0): 10, (3, 1): 10}, {boundary([0, 1], "in", "all")}),
    ],
)
def test_flows_that_slow_to_one_rate_suggest_a_boundary(rates, expected):
    evidence = evidence_of(dict.fromkeys(PATHS, GB_S), [dict.fromkeys(loads([4, 5]), GB_S), rates])
    assert slowed_together(evidence, evidence.sets.ceiling_gb_s, margin=0.06) == dict.fromkeys(expected, 1)


@pytest.mark.parametrize("start", [[1, 2], [1, 2, 4], [1, 2, 4, 5], [0, 1, 2, 3, 4]])
def test_a_climb_ends_at_the_planted_link(start):
    evidence = behind({PLANTED: 25}, LOADS)
    climber = Climber(evidence, evidence.sets.ceiling_gb_s, margin=0.02)
    assert climber.climb(boundary(start), LOADS.index(loads([1, 2]))) == PLANTED


def test_the_planted_link_is_the_best_neighbour_of_a_part_of_it():
    evidence = behind({PLANTED: 25}, LOADS)
    climber = Climber(evidence, evidence.sets.ceiling_gb_s, margin=0.02)
    assert climber.neighbours(boundary([1, 2])) == [PLANTED, boundary([1, 2], carries="all")]
    assert climber.neighbours(PLANTED) == [PLANTED._replace(carries="all")]


PAIRS = [[(a, b), (c, d)] for a, b, c, d in permutations(GPUS, 4) if a < c]
MIXED = [[("host", a), (b, c)] for a, b, c in permutations(GPUS, 3)]


@pytest.mark.parametrize(
    "links",
    [
        {},
        {PLANTED: 25},
        {boundary([0, 1, 2]): 45, boundary([0, 1]): 30},
        {boundary([0, 1], "out", "peer"): 25},
        {boundary([3, 4, 5], "in", "all"): 25},
    ],
    ids=str,
)
def test_one_fit_finds_the_links_of_complete_evidence(links):
    fitter = Fitter(behind(links, LOADS + PAIRS + MIXED), search=True)
    fit = fitter.fit()
    assert fit.links == pytest.approx(links)
    assert (fit.loss, fit.weights, fitter.tolerance) == (pytest.approx(0, abs=1e-9), None, 0.02)
    assert all(link.pinned_down for link in fitter.stored(fit))


def test_an_earlier_fit_is_corrected():
    fitter = Fitter(behind({PLANTED: 25}, LOADS), search=True)
    assert fitter.fit({PLANTED: 12, boundary([0, 3]): 15}).links == pytest.approx({PLANTED: 25})


@pytest.mark.parametrize(
    ("together", "low_gb_s"),
    [
        ([], 20 / 3),
        ([{("host", 0): 20, ("host", 1): 20}], 10),
        ([{("host", 0): 16, ("host", 1): 20}], 20 / 2.25),
        ([dict.fromkeys(loads([0, 1, 2, 3]), 15)], 15),
    ],
)
def test_flows_get_at_least_what_measured_sets_get_by_turns(together, low_gb_s):
    model = LinkModel(evidence_of(dict.fromkeys(PATHS, GB_S), together), Sharing())
    low, high = model.estimate(loads([0, 1, 2])).range_gb_s
    assert (low.tolist(), high.tolist()) == (pytest.approx([low_gb_s] * 3), [GB_S] * 3)


@pytest.fixture
def designer():
    return Designer(evidence_of(dict.fromkeys(PATHS, GB_S)), set(PATHS) - {(0, 1)})


@pytest.mark.parametrize(("direction", "carries"), ONE_WAY_KINDS)
def test_a_challenge_loads_its_boundary_from_each_gpu_behind_it(designer, direction, carries):
    link = boundary([2, 3, 4], direction, carries)
    challenges = designer.challenges([link] * 10)
    assert len(challenges) == 10
    for paths in challenges:
        assert all(crosses(link, *path) for path in paths)
        assert {path[direction == "in"] for path in paths} == link.gpus
    kinds = {"host" in path for paths in challenges for path in paths}
    assert kinds == {"host": {True}, "peer": {False}, "all": {True, False}}[carries]


def test_drawn_sets_can_be_timed_and_are_of_every_kind(designer):
    typical, arbitrary = designer.typical_sets(200), designer.arbitrary_sets(50)
    assert len(typical) == 200 and {len(paths) for paths in arbitrary} == {2, 3}
    assert all(len(paths) == len(set(paths)) > 1 and (0, 1) not in paths for paths in typical + arbitrary)

    def kind(paths):
        sources, targets = (set(ends) for ends in zip(*paths, strict=True))
        if "host" in sources | targets:
            return "loads" if sources == {"host"} else "stores" if targets == {"host"} else "mixed"
        return "ring" if sources == targets else "pairs" if sources.isdisjoint(targets) else "other"

    assert {kind(paths) for paths in typical} == {"loads", "stores", "mixed", "ring", "pairs", "other"}


def test_the_first_experiment_tells_rival_models_apart():
    evidence = behind({boundary([1, 2]): 25}, [loads([1, 2])])
    fit = Fitter(evidence, search=True).fit()
    rival = {boundary([1, 2, 4]): 25}
    sets = Designer(evidence, set(PATHS)).informative_sets(fit, [rival], count=8, margin=0.02)
    assert len({frozenset(paths) for paths in sets}) == 8
    first = FlowSets(sets[:1], evidence.paths)
    assert (first.rates_gb_s(rival) < 0.7 * first.rates_gb_s(fit.links)).any()
