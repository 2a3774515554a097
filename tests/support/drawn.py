"""What each result in stored/results/ says in a terminal and on a page, kept as text in stored/drawn/.

After a change that is meant to alter those words, `python tests/support/drawn.py` stores them again.
"""

import gzip
import json
import re
from pathlib import Path

from reports import words_in

from proxylens.report.page.html import page
from proxylens.report.stored import summary_from
from proxylens.report.terminal import as_text
from proxylens.report.views import report_of

STORED = Path(__file__).parents[1] / "stored"
NAMES = sorted(path.name.removesuffix(".json.gz") for path in (STORED / "results").iterdir())


def drawn(name):
    """The terminal's text, and then the page's words with a line for each paragraph or row."""
    packed = (STORED / "results" / f"{name}.json.gz").read_bytes()
    summary = summary_from(json.loads(gzip.decompress(packed)))
    body = page(summary).partition("<main>")[2].partition("</main>")[0]
    blocks = re.split(r"(?=<(?:h\d|p|li|tr|dt|div|nav|pre|summary|figure|figcaption)\b)", body)
    lines = [words_in(f"<main>{block}").replace("\x1b", r"\x1b") for block in blocks]
    return "\n".join(
        [as_text(report_of(summary)), "", "===== The page =====", *filter(None, lines), ""]
    )


def path_of(name):
    return STORED / "drawn" / f"{name}.txt"


if __name__ == "__main__":
    for name in NAMES:
        path_of(name).write_text(drawn(name), encoding="utf-8")
