"""Titles and legends that fit their figure, and show a user's names as plain text."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from drmg.experiments.figures.styles import Ramp, ramp_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SAVED_DPI = 200


def plain(text: object) -> str:
    """A user's text for a title or label, with no dollar sign left to start mathtext."""
    return str(text).replace("$", r"\$")


def title_and_legend(figure: "Figure", title: str | None, lines: Sequence[Any], names: Sequence[str]) -> None:
    """Add a title, and name the first of `lines` below the panels; the figure grows by both. "" gets no legend."""
    width, added = figure.get_figwidth(), []
    if title:
        added.append(figure.suptitle(plain(textwrap.fill(title, int(width * 13)))))
    lines, names = _outside_ramp(figure.axes, lines, names)
    if any(names):
        added.append(legend(figure, lines, [textwrap.fill(name, int(width * 15) - 8) for name in names], 6))
    height = sum(each.get_window_extent().height / figure.dpi + 0.08 for each in added)
    figure.set_figheight(figure.get_figheight() + height)


def legend(figure: "Figure", lines: Sequence[Any], names: Sequence[object], columns: int = 4) -> Any:
    """Name `lines` below the panels, in as many `columns` as fit."""
    dpi = figure.dpi
    figure.set_dpi(SAVED_DPI)  # at a screen's resolution, small text measures up to 7% narrower than it is saved
    for count in range(min(len(lines), columns), 0, -1):
        shown = _named(figure.legend, lines, names, loc="outside lower center", ncols=count)
        if count == 1 or shown.get_window_extent().width <= 0.97 * figure.bbox.width:
            break
        shown.remove()
    figure.set_dpi(dpi)
    return shown


def legend_in(panel: Any, lines: Sequence[Any], names: Sequence[str]) -> None:
    """Name `lines` within the user's own axes."""
    lines, names = _outside_ramp([panel], lines, names)
    if any(names):
        _named(panel.legend, lines, names, loc="best", frameon=False, fontsize="small")


def _named(make: Any, lines: Sequence[Any], names: Sequence[object], **options: Any) -> Any:
    shown = make(lines, ["name"] * len(lines), **options)
    # Set afterwards, since some releases of Matplotlib drop a label that starts with an underscore.
    for text, name in zip(shown.get_texts(), names, strict=True):
        text.set_text(plain(name))
    for line in shown.get_lines():
        line.set_markersize(4)
    return shown


def _outside_ramp(panels: Sequence[Any], lines: Sequence[Any], names: Sequence[str]) -> tuple[list[Any], list[str]]:
    """Draw the colour bar, if the names hold a ramp, and return the lines and names that are left for a legend."""
    if ramp := ramp_of(names):
        _colour_bar(panels, ramp)
    left = [at for at, name in enumerate(names) if ramp is None or name not in ramp.values]
    return [lines[at] for at in left], [names[at] for at in left]


def _colour_bar(panels: Sequence[Any], ramp: Ramp) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    count = len(ramp.values)
    scale = ScalarMappable(Normalize(-0.5, count - 0.5), ListedColormap(ramp.colours))
    bar = panels[0].figure.colorbar(scale, ax=list(panels), label=plain(ramp.label), aspect=25, pad=0.02)
    every = 1 + (count - 1) // 12
    bar.set_ticks(range(0, count, every), labels=[plain(each) for each in ramp.values.values()][::every])
    bar.outline.set_visible(False)
