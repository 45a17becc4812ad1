"""The report's HTML. Everything is embedded, and all text is escaped."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from qtorch.report.style import save_figure

_MAX_PIXELS = 2400  # Of an image's width.


class Section(NamedTuple):
    """One figure of the report. Text from users belongs in the caption, where it is escaped."""

    title: str
    caption: str
    figure: Figure
    details: str = ""


def render_page(
    title: str, notes: Sequence[str], metrics: Mapping[str, float], sections: Sequence[Section], config: str
) -> str:
    """The whole report as one HTML document."""
    return render("page", title=title, notes=notes, metrics=metrics, sections=sections, config=config)


def render(template: str, **values: Any) -> str:
    """Fill this package's `template`. Text is escaped, and the filter `png` embeds a figure."""
    templates = Environment(loader=PackageLoader("qtorch.report", "."), autoescape=True)
    templates.filters["png"] = _png_uri
    return templates.get_template(f"{template}.html.jinja").render(values)


def _png_uri(figure: Figure) -> str:
    image = io.BytesIO()
    save_figure(figure, image, format="png", dpi=min(110, _MAX_PIXELS / figure.get_figwidth()))
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode("ascii")
