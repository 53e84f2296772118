"""Draw the tutorials' figures again: `python docs/figures/draw.py`.

An image in a page is the `figure` that the code above it last made.
"""

import contextlib
import io
import re
import warnings
from pathlib import Path
from typing import Any

DOCS = Path(__file__).resolve().parent.parent
STEP = re.compile(r"^```python\n(.*?)^```$|\]\((figures/[\w-]+\.png)\)", re.M | re.S)


def draw(page: Path) -> None:
    steps = STEP.findall(page.read_text("utf-8"))
    if not any(image for _, image in steps):
        return
    namespace: dict[str, Any] = {}
    for code, image in steps:
        if image:
            namespace["figure"].savefig(DOCS / image, dpi=90, metadata={"Software": None})
        else:
            exec(code, namespace)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the pages show theirs, and the tests check them
    with contextlib.chdir(DOCS.parent), contextlib.redirect_stdout(io.StringIO()):
        for each in sorted(DOCS.glob("*.md")):
            draw(each)
