from pathlib import Path

import pytest
from node_records import make_record

from gpuproof.record.store import save_record


class Fleet:
    """Records in the folder `nodes`, and their comparison."""

    def __init__(self, cli):
        self._cli = cli
        Path("nodes").mkdir()

    def add(self, name, *, machine=None, change=None, **options):
        record = make_record(machine or name, **options)
        if change:
            change(record)
        save_record(record, Path(f"nodes/{name}.json"))

    def add_healthy(self, count, prefix="ok", **options):
        for number in range(count):
            self.add(f"{prefix}{number}", **options)

    def compare(self, *options):
        return self._cli("compare", "nodes", *options)

    def accused(self, *options):
        """Each node that doesn't pass, with the id and GPUs of each of its problems."""
        return {
            node["name"]: [(found["id"], found["gpus"]) for found in node["findings"] if found["severity"] != "info"]
            for node in self.compare("--json", *options).json["nodes"]
            if node["verdict"] != "pass"
        }

    def finding(self, name, finding_id):
        (node,) = [node for node in self.compare("--json").json["nodes"] if node["name"] == name]
        (finding,) = [found for found in node["findings"] if found["id"] == finding_id]
        return finding

    def notes(self):
        return " ".join(self.compare("--json").json["not_checked"])


@pytest.fixture
def fleet(cli):
    return Fleet(cli)
