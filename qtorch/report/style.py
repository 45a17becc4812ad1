"""How figures look: an experiment's style from mplhep, the user's labels, and PDFs that journals accept."""

import atexit
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal

import mplhep
from fontTools.ttLib import TTFont
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.font_manager import FontEntry, fontManager
from matplotlib.text import Annotation, Text
from matplotlib.textpath import TextPath
from matplotlib.transforms import Bbox, blended_transform_factory
from pydantic import BaseModel, ConfigDict, ValidationError

from qtorch.files import atomic_write

_HEADER_INCHES = 0.27
_FONT = "Fira Sans Plain"
_FACES = {
    "Regular": ("normal", 400),
    "Italic": ("italic", 400),
    "Bold": ("normal", 700),
    "BoldItalic": ("italic", 700),
}
# mplhep sizes its text for a figure ten inches wide. Ours are drawn near their size on the page.
_SIZED = ("figure.", "savefig.", "font.", "mathtext.", "lines.", "errorbar.", "patch.", "legend.")
_LEFT_OUT = ("size", "width", "pad", "margin", "autolimit_mode", "formatter.limits", "min_exponent")
_PRINT: dict[str, Any] = {
    "font.size": 11,
    "axes.titlesize": "medium",
    "axes.linewidth": 1.0,
    "legend.fontsize": 9.5,
    "legend.frameon": False,
    **{f"{axis}tick.labelsize": 10 for axis in "xy"},
    **{f"{axis}tick.{kind}.size": size for axis in "xy" for kind, size in (("major", 6), ("minor", 3))},
    # Journals refuse Type 3 fonts. Type 42 needs TrueType, which rules out mplhep's TeX Gyre Heros.
    "pdf.fonttype": 42,
    "font.sans-serif": [_FONT],
    "font.serif": ["STIXGeneral"],
}
_SANS = {
    "font.family": ["sans-serif", "DejaVu Sans"],
    "mathtext.fontset": "custom",
    "mathtext.cal": "sans:italic",
    "mathtext.tt": "DejaVu Sans Mono",
}
_SERIF = {"font.family": ["serif", "DejaVu Sans"], "mathtext.fontset": "stix"}

_labels: ContextVar[Mapping[str, str] | None] = ContextVar("labels", default=None)


class Style(BaseModel):
    """The `report` settings. Text between dollar signs is mathematics.

    Attributes:
        experiment, status: Above each figure on the left, such as "ATLAS" and "Simulation Internal".
        conditions: On the right, such as "13 TeV, 140 fb$^{-1}$".
        labels: What to write in place of a feature, class or model, or of a whole axis label or legend entry.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    style: Literal["ROOT", "ALICE", "ATLAS", "CMS", "DUNE", "LHCb2"] = "ROOT"
    experiment: str | None = None
    status: str | None = None
    conditions: str | None = None
    labels: dict[str, str] | None = None
    pdf: bool = True

    @classmethod
    def read(cls, settings: Any) -> "Style":
        """From a config's `report`, which may be absent. Raises a ValueError for what cannot be drawn."""
        try:
            style = cls.model_validate(settings or {})
        except ValidationError as error:
            fault = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, ('report', *fault['loc'])))}: {fault['msg']}.") from None
        for text in (style.experiment, style.status, style.conditions, *(style.labels or {}).values()):
            try:
                if text and "$" in text:
                    TextPath((0, 0), text)
            except ValueError as error:
                raise ValueError(f"The report's label {text} cannot be drawn: {error}") from None
        return style

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Figures that are drawn and saved in this block have the style."""
        own = getattr(mplhep.style, self.style)
        kept = {key: own[key] for key in own if not (key.startswith(_SIZED) or key.endswith(_LEFT_OUT))}
        fonts = _SERIF if own.get("font.family") == "serif" else _SANS
        _register_font()
        logging.getLogger("fontTools").setLevel(logging.ERROR)  # It lists every glyph that it embeds.
        settings: Any = kept | _PRINT | fonts
        token = _labels.set(self.labels)
        try:
            with rc_context(settings), warnings.catch_warnings():
                # A class name in a script that the font lacks is still whole in the page's text.
                warnings.filterwarnings("ignore", "Glyph .* missing from")
                yield
        finally:
            _labels.reset(token)

    def finish(self, figure: Figure, origin: str = "") -> None:
        """Give `figure` the user's labels, and a heading. `origin`, such as "Generated data", joins that."""
        legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
        texts = [*figure.texts, *(text for legend in legends for text in legend.get_texts())]
        texts += [text for axes in figure.axes for text in (axes.xaxis.label, axes.yaxis.label, axes.title)]
        for text in texts:
            text.set_text((self.labels or {}).get(text.get_text(), text.get_text()))
        if plots := [axes for axes in figure.axes if axes.axison]:
            first, last = (
                blended_transform_factory(axes.transAxes, figure.transFigure)
                for axes in (plots[0], plots[-1])
            )
            status = " · ".join(filter(None, (self.status, origin)))
            name = _heading(figure, self.experiment, 0, first, weight="bold", size=13)
            _heading(
                figure,
                status,
                1 if name else 0,
                (name, figure.transFigure) if name else first,
                style="italic",
            )
            _heading(figure, self.conditions, 1, last, ha="right")


def renamed(text: str) -> str:
    """The user's label for `text`, or else `text`."""
    return (_labels.get() or {}).get(text, text)


def plain(text: object, length: int = 30) -> str:
    """A user's label for `text`, or else `text` made short and safe from being read as mathematics."""
    if (label := renamed(str(text))) != str(text):
        return label
    short = str(text) if len(str(text)) <= length else f"{str(text)[: length - 1]}…"
    safe = short.replace("$", r"\$")
    return f"\u200b{safe}" if safe.startswith("_") else safe  # A legend would hide it.


def save_figure(figure: Figure, target: Any, **options: Any) -> None:
    """`savefig`, with room for the heading. The layout is found once, and serves every format."""
    width, height = figure.get_size_inches()
    if (layout := figure.get_layout_engine()) is not None:
        layout.execute(figure)
        with rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
            figure.set_layout_engine(None)
        for legend in figure.legends:  # Or it would follow the page's edge up into the heading.
            legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    has_heading = any(artist.get_gid() == "heading" for artist in figure.artists)
    box = Bbox([[0, 0], [width, height + _HEADER_INCHES]]) if has_heading else None
    figure.savefig(target, bbox_inches=box, **options)


def write_pdf(figure: Figure, path: Path) -> None:
    """Save `figure` atomically, and without a date, so that equal figures are equal files."""
    with atomic_write(path) as temporary:
        save_figure(figure, temporary, format="pdf", dpi=200, metadata={"CreationDate": None})


@cache
def _register_font() -> None:
    """mplhep's Fira Sans without its kerning and ligatures, which are slow to embed in each PDF."""
    folder = TemporaryDirectory(prefix="qtorch-")
    for face, (style, weight) in _FACES.items():
        name = f"FiraSans-{face}.ttf"
        with (files("mplhep_data") / "fonts" / "firasans" / name).open("rb") as stream:
            font = TTFont(stream, recalcBBoxes=False, recalcTimestamp=False)
            del font["GPOS"], font["GSUB"]
            font.save(path := Path(folder.name, name))
        fontManager.ttflist.append(
            FontEntry(str(path), name=_FONT, style=style, weight=weight, size="scalable")
        )
    atexit.register(folder.cleanup)


def _heading(figure: Figure, text: str | None, x: float, coordinates: Any, **font: Any) -> Text | None:
    """Text just above the figure, where it disturbs neither the layout nor a legend."""
    if not text:
        return None
    gap = 4 if isinstance(coordinates, tuple) else 0
    heading = Annotation(
        text, (x, 1), (gap, 3), coordinates, "offset points", annotation_clip=False, gid="heading", **font
    )
    heading.set_in_layout(False)
    figure.add_artist(heading)
    return heading
