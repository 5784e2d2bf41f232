"""The HTML report inside a notebook. Any thread may call it."""

from __future__ import annotations

import html
import tempfile
from collections.abc import Callable
from pathlib import Path


def inline_report(export: Callable[[Path], None]) -> str:
    """A frame, so that the report and the notebook keep their styles and scripts to themselves."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.html")
        export(path)
        page = path.read_text(encoding="utf-8")
    # The page's data is full of double quotes, which an attribute in single ones leaves as short as they are.
    source = html.escape(page, quote=False).replace("'", "&#39;")
    return (
        "<iframe title='opscope report' sandbox='allow-scripts' "
        f"style='width: 100%; height: 800px; border: 0' srcdoc='{source}'></iframe>"
    )
