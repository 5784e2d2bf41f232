"""Shows the HTML report inside a notebook."""

from __future__ import annotations

import html
import tempfile
from collections.abc import Callable
from pathlib import Path


def inline_report(export: Callable[[Path], None]) -> str:
    """Return the report that `export` writes, in an iframe that keeps its styles and scripts out of the notebook."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        export(path)
        page = path.read_text(encoding="utf-8")
    # The page's data is full of double quotes. In a single-quoted attribute they need no escaping, which saves space.
    source = html.escape(page, quote=False).replace("'", "&#39;")
    return (
        "<iframe title='opscope report' sandbox='allow-scripts' "
        f"style='width: 100%; height: 800px; border: 0' srcdoc='{source}'></iframe>"
    )
