import re
from pathlib import Path

TESTS = Path(__file__).parents[1]


def test_every_test_that_the_promises_page_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (TESTS.parent / "docs" / "promises.md").read_text("utf-8")))
    written = {name for file in TESTS.rglob("*.py") for name in re.findall(r"def (test_\w+)", file.read_text("utf-8"))}
    assert named and named - written == set()
