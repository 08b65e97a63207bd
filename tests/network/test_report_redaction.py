import pytest
from network.reported import built_in, changed, described, imported, screen

from gpuproof.analysis import network_tools
from gpuproof.api.assessment import assess
from gpuproof.record import redact
from gpuproof.record.base import Origin
from gpuproof.record.inventory import Host
from gpuproof.record.network import Network, NetworkFlow, NetworkNode
from gpuproof.record.record import Record
from gpuproof.record.redact import redacted
from gpuproof.record.store import dump_record, parse_record

SLOW_PORT = {"kind": "slow-port", "parts": ["node3/mlx5_1"]}


def every_form(assessment):
    forms = [dump_record(assessment.record), assessment.to_json(), assessment.to_html(), assessment.to_ticket()]
    forms += [assessment.to_markdown(verbose=True), assessment.export("prometheus"), *screen(assessment, verbose=True)]
    return "\n".join(forms).lower()


def renamed(assessment, names):
    text = dump_record(assessment.record)
    for old, new in names.items():
        text = text.replace(f'"{old}"', f'"{new}"')
    return assess(parse_record(text, "record"))


def findings_by_place(assessment):
    """With each node's place in the record for its name."""
    places = {node.name: place for place, node in enumerate(assessment.record.network.nodes)}
    findings = [
        (finding.id, finding.severity, sorted(places[part.partition("/")[0]] for part in finding.parts))
        for finding in assessment.findings
    ]
    return assessment.verdict, findings, [places[node] for node in assessment.network.retest]


def failure_after_redaction(detail):
    network = Network(nodes=[NetworkNode(name="kiwi1", problem=detail)], flows=[NetworkFlow(detail=detail)])
    after = redacted(Record(network=network)).network
    assert after.nodes[0].problem == after.flows[0].detail
    return after.flows[0].detail


def test_no_form_names_a_node_and_the_findings_stay():
    before = renamed(built_in("faulty-32"), {f"node{number}": f"kiwi{number}.lab.example" for number in range(1, 33)})
    after = before.redacted()
    assert [word for word in ("kiwi", "example") if word in every_form(after)] == []
    assert findings_by_place(after) == findings_by_place(before)
    assert redacted(after.record) == after.record


@pytest.mark.parametrize(
    "names",
    [
        ["n.east", "n.west", "n", "N"],
        ["1", "2", "10.0.0.3", "fe80::4"],
        ["IB", "ACTIVE", "InfiniBand", "mlx5"],
        ["ana@n1", "bo@n1", "redacted-node-1", "root"],
    ],
)
def test_nodes_with_odd_names_stay_apart(names):
    cluster = described(nodes=6, rails=2, fault=[SLOW_PORT])
    before = renamed(cluster, {f"node{number}": name for number, name in enumerate(names, start=1)})
    after = before.redacted()
    assert len({node.name for node in after.record.network.nodes}) == 6
    assert all(redact.is_placeholder(node.name) for node in after.record.network.nodes)
    assert findings_by_place(after) == findings_by_place(before)


def test_files_that_are_named_after_their_hosts_lose_their_names():
    before = imported(["kiwi01", "kiwi02", "kiwi03", "kiwi04"], slow=["kiwi03"])
    assert "runs/kiwi01_kiwi03.txt" in every_form(before)
    assert "kiwi" not in every_form(before.redacted())
    assert findings_by_place(before.redacted()) == findings_by_place(before)


def test_two_names_of_one_machine_are_still_found():
    def name_twice(network):
        for node, identity in zip(network.nodes, ["5eed01", "5eed01", "5eed02", "5eed03"], strict=True):
            node.identity = identity

    after = changed(described(nodes=4, rails=1), name_twice).redacted()
    assert "5eed0" not in every_form(after)
    assert any("redacted-node-[1-2]: two names lead to one machine" in text for text in after.not_checked)


def test_an_interface_that_is_named_after_its_address_is_renamed_throughout():
    before = renamed(described(nodes=6, rails=2, fault=[SLOW_PORT]), {"mlx5_1": "enx0c42a1b2c3d4"})
    after = before.redacted()
    assert "0c42a1" not in every_form(after)
    assert [finding.parts for finding in after.findings] == [["redacted-node-3/redacted-port-1"]]


def test_a_node_and_its_own_listing_get_one_name():
    record = imported(["kiwi01", "kiwi02", "kiwi03"]).record
    record.other_hosts = [Record(host=Host(name="KIWI02.lab.example"))]
    after = redacted(record)
    assert after.network.nodes[1].name == after.other_hosts[0].host.name


@pytest.mark.parametrize(
    ("detail", "secrets"),
    [
        ("Got completion from peer 10.7.8.9<48211> with status=12", ["10.7"]),
        ("connect to 192.168.4.20:5000 failed", ["192.168"]),
        ("localGid fe80::c42:a103:12:ab34 remoteGids::ffff:10.7.8.9", ["ab34", "10.7"]),
        ("no route to [2001:db8::7]:22 or fd00:1:2:3:4:5:6:7%eth0 or ::ffff:a07:809", ["db8", "fd00", "a07"]),
        ("GID: 00:00:00:00:00:00:00:00:00:00:255:255:10:07:08:09", ["10:07", "08:09"]),
        ("Port GUID: 0x0c42a1030012ab34, node_guid 0c42:a103:0012:ab35, peer 0c42a1030012ab36", ["0c42", "ab3"]),
        ("no reply from 0c:42:a1:12:ab:34", ["0c:42", "ab:34"]),
        ("Could not resolve hostname bastion.corp.example: unknown", ["bastion", "corp", "example"]),
        ("Connection to kiwi1.lab closed by kiwi1.lab.example, via jump-7", ["kiwi", "lab", "jump"]),
        ('It died. Its last output: "mango refused us"', ["mango"]),
        ("mango:41:77 [3] NCCL WARN socket closed", ["mango"]),
    ],
)
def test_a_failure_names_no_peer(detail, secrets):
    after = failure_after_redaction(detail)
    assert [secret for secret in secrets if secret in after] == []


def test_a_failure_keeps_its_own_words():
    detail = "NCCL 2.27.3 on GPU 3 didn't connect to mlx5_2 at 0000:3b:00.0 by 12:30:05. See /etc/ld.so.conf."
    assert failure_after_redaction(detail) == detail


@pytest.mark.parametrize("words", network_tools._OF_THE_NETWORK.pattern.split("|"))
def test_a_quoted_network_error_is_still_a_finding(words):
    flow = NetworkFlow(src_node="a1", dst_node="a2", test="all-reduce", origin=Origin(file="run.txt"))
    flow.failure, flow.detail = "error", f"Test NCCL failure common.cu:1005 'mango: {words}'"
    after = assess(Record(network=Network(flows=[flow])), redact=True)
    assert [finding.id for finding in after.findings] == ["network-error"]
    assert "mango" not in after.to_json()
