"""One look for every figure. Matplotlib loads on first use, and pyplot and its global state never do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from drmg.experiments.figures.legends import SAVED_DPI, legend, plain, title_and_legend
from drmg.experiments.figures.styles import line_style
from drmg.support.storage import PathLike, atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["CONCEPTS", "legend", "line_style", "panels", "plain", "saved", "title_and_legend"]

CONCEPTS = {"nash": "Nash", "ce": "CE", "cce": "CCE", "team": "team"}
_PANEL_INCHES = (3.25, 2.3)

_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "figure.titlesize": 9,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.2,
    "legend.handlelength": 2.6,
    "legend.handletextpad": 0.5,
    "legend.borderpad": 0.1,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.05,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "lines.linewidth": 1.2,
    "legend.frameon": False,
    "text.usetex": False,
    "savefig.dpi": SAVED_DPI,
    "savefig.bbox": "standard",  # a tight box would change the width
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "ps.fonttype": 42,
}


@contextmanager
def panels(
    rows: int = 1, columns: int = 1, path: PathLike | None = None, size: tuple[float, float] | None = None
) -> Iterator[tuple["Figure", Any]]:
    """Yield a figure and its axes, `(rows, columns)`, to draw on within the block; then write it to `path`, if given.

    `size` is in inches. The suffix of `path` chooses the format. A block that fails leaves the old file as it was.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context(_STYLE):
        figure = Figure(figsize=size or (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows), layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False)
        for panel in axes.flat:  # ticks are made when the figure is drawn, which may be outside this style
            panel.tick_params(which="both", labelsize=7.5, width=0.6, grid_color="#E6E6E6", grid_linewidth=0.6)
        yield figure, axes
        saved(figure, path)


def saved(figure: "Figure", path: PathLike | None) -> "Figure":
    """Return `figure`, after writing it to `path`, if given, in the format of its suffix."""
    from matplotlib import rc_context

    if path is not None:
        with rc_context(_STYLE), atomic(path) as draft:
            undated = {"metadata": {"CreationDate": None}} if draft.suffix == ".pdf" else {}
            figure.savefig(draft, format=draft.suffix[1:] or "png", **undated)  # type: ignore[arg-type]
    return figure
