"""Whole answers, held against texts that were read and found right. The texts are model-labelled.

Other tests assert one fact each, and leave the rest of an answer free: its figures, places, advice and card. After a
change that is meant, run `APPROVE=1 pytest tests/approved` (without -n), and read the diff of `texts/`.
"""

import os
import re
from pathlib import Path

import pytest

TEXTS = Path(__file__).parent / "texts"


def _sections(path):
    parts = re.split(r"(?m)^## (.*)\n", path.read_text() if path.exists() else "")
    return {title: text.strip() for title, text in zip(parts[1::2], parts[2::2], strict=True)}


@pytest.fixture
def approved(request):
    """Hold lines against the section of this case, in the text that is named after the test."""
    path = TEXTS / f"{request.node.originalname.removeprefix('test_')}.txt"
    title = request.node.callspec.id if hasattr(request.node, "callspec") else "all"

    def compare(lines):
        text = "\n".join(line.rstrip() for line in lines).strip()
        if os.environ.get("APPROVE"):
            sections = _sections(path) | {title: text}
            path.write_text("\n".join(f"## {name}\n{body}\n" for name, body in sections.items()))
        assert text == _sections(path).get(title), f"See the top of {__file__}"

    return compare
