"""A network's record is no node, and a comparison says so."""

import pytest
from network.reported import built_in

import gpuproof
from gpuproof.errors import InputError


def test_alone_it_is_refused(tmp_path):
    built_in("healthy-16").save(tmp_path / "cluster.json")
    with pytest.raises(InputError, match="is a test of the network"):
        gpuproof.compare(tmp_path)


def test_among_nodes_it_is_not_counted_as_one_that_passed(tmp_path):
    built_in("healthy-16").save(tmp_path / "cluster.json")
    gpuproof.check(simulate="t4-2gpu", quick=True).save(tmp_path / "node1.json")
    comparison = gpuproof.compare(tmp_path)
    assert comparison.verdict == "incomplete"
    assert "is a test of the network" in comparison.to_markdown()
