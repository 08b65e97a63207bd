import pytest

import gpuproof
from gpuproof.readers import opening
from gpuproof.readers.telemetry import parsing, sorting
from gpuproof.record import buckets


@pytest.fixture
def analyze(tmp_path):
    def run(content, name="log.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return gpuproof.analyze(path, **options)

    return run


@pytest.fixture
def as_long_log(monkeypatch):
    """After this is called, a log of a few thousand rows is streamed in blocks and bucketed."""

    def shrink_limits():
        monkeypatch.setattr(opening, "HEAD_BYTES", 70_000)
        monkeypatch.setattr(parsing, "SHORT_LOG_CHARS", 0)
        monkeypatch.setattr(parsing, "BLOCK_BYTES", 50_000)
        monkeypatch.setattr(sorting, "BLOCK_CELLS", 10_000)
        monkeypatch.setattr(buckets, "MAX_SINGLE_SAMPLES", 300)

    return shrink_limits
