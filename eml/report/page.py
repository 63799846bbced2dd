"""One self-contained HTML page of headline figures, charts and tables. It works offline."""

import html
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import resources
from numbers import Real
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd
from markupsafe import Markup, escape

# Told apart with the common forms of colour blindness. The first is the page's accent.
PALETTE = ("#2f6fb2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7f6bb3", "#8c8c4a")
MUTED, ALERT = "#9aa5b1", "#c0392b"

_LEGEND_BELOW = {"yref": "container", "y": 0, "yanchor": "bottom"}
_CODE = re.compile(r"`([\w .=-]+)`|(?<![\w-])(--[a-z][a-z-]*)")
_AXIS = {"gridcolor": "#e8ebef", "zeroline": False, "automargin": True, "exponentformat": "SI"}
_LAYOUT = {
    "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#36414d"},
    "colorway": PALETTE,
    "margin": {"l": 10, "r": 14, "t": 26, "b": 10},  # the buttons stand in the top margin
    "legend": {"orientation": "h", "x": 0, "y": 1.01, "yanchor": "bottom"},
    "hovermode": "closest",
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


class Figure(NamedTuple):
    """A headline number, or a word."""

    label: str
    value: Any
    note: str = ""


def label(text: object) -> str:
    """A user's text for use in a chart. Plotly reads tags in its labels, so they are escaped."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;")


def short_label(text: object, most: int = 28) -> str:
    """A `label` cut in the middle, since long names often differ only at one end."""
    whole, half = str(text), most // 2
    return label(whole if len(whole) <= most else f"{whole[: half - 1]}…{whole[-half:]}")


def number(value: Any) -> str:
    """A value as people read it: thousands grouped, and no more digits than matter."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, Real):
        return "" if value is None or value is pd.NA else str(value)
    size = abs(float(value))
    if size != size:
        return ""
    return f"{float(value):,.0f}" if size >= 1e4 else f"{float(value):,.5g}"


def axis(title: object, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": label(title), "standoff": 8}, **settings}


@dataclass
class Page:
    """Blocks appear in the order they are added; two `half` blocks share a row.

    All text is escaped, except inside charts: pass users' text there through `label`.
    """

    title: str
    subtitle: str = ""
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def figures(self, *figures: Figure) -> None:
        shown = [figure._replace(value=number(figure.value)) for figure in figures]
        self.blocks.append({"kind": "figures", "figures": shown})

    def notes(self, notes: Iterable[str]) -> None:
        """Things that the reader should not miss."""
        self.blocks += [{"kind": "note", "text": note} for note in notes]

    def text(self, title: str, *paragraphs: str, half: bool = False) -> None:
        self.blocks.append({"kind": "text", "title": title, "lines": paragraphs, "half": half})

    def chart(
        self,
        title: str,
        traces: Sequence[Mapping[str, Any]],
        caption: str = "",
        *,
        height: int = 300,
        half: bool = False,
        **layout: Any,
    ) -> None:
        """Plotly traces and layout as plain dicts, which may hold arrays and Series."""
        layout = {"template": {"layout": _LAYOUT}, "height": height, **layout}
        if half:  # above so narrow a chart, it would run into the buttons
            layout.setdefault("legend", _LEGEND_BELOW)
        text = json.dumps({"data": traces, "layout": layout}, default=_plain)
        figure = json.loads(text, parse_constant=lambda _: None)  # NaN is a gap
        block = {"title": title, "caption": caption, "half": half, "height": height}
        self.blocks.append({"kind": "chart", "figure": figure, **block})

    def table(
        self,
        title: str,
        table: pd.DataFrame,
        caption: str = "",
        *,
        half: bool = False,
        limit: int = 500,
    ) -> None:
        """The first `limit` rows, without the index."""
        if len(table) > limit:
            caption = f"{caption} The first {limit:,} of {len(table):,} rows.".strip()
        rows = [list(map(number, row)) for row in table.head(limit).itertuples(index=False)]
        columns = [(name, dtype.kind in "iuf") for name, dtype in table.dtypes.items()]
        block = {"title": title, "caption": caption, "half": half}
        self.blocks.append({"kind": "table", "columns": columns, "rows": rows, **block})

    def html(self) -> str:
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("eml.report", "."),
            autoescape=True,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        environment.filters["with_code"] = _with_code
        charted = any(block["kind"] == "chart" for block in self.blocks)
        script = resources.files("plotly") / "package_data" / "plotly.min.js"
        plotly = script.read_text("utf-8") if charted else ""
        return environment.get_template("page.html").render(page=self, plotly=plotly)


def _with_code(text: str) -> Markup:
    """Flags, and the names of columns and commands that messages put between backticks."""
    return Markup(_CODE.sub(r"<code>\1\2</code>", str(escape(text))))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)
