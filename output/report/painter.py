"""Have charts drawn where nobody else can see matplotlib's settings change.

Those settings, and Python's warning filters, belong to the whole process. No lock of ours would keep another thread's
plots from taking ours, or its changes from being undone. So a program with threads has a child process draw.
"""

import threading
from functools import partial

from pdecm.output.blocks import Chart, Diagram, SiteMap
from pdecm.runtime.parallel.child_process import Children

_CHILDREN = Children()


def paint(chart: Chart) -> str:
    """Inline SVG, or nothing if there is nothing to draw."""
    if threading.active_count() == 1:
        return _draw(chart)
    if isinstance(chart, Diagram):  # its graph is sent, and not the model that it is built from
        graph = chart.graph()
        chart = Diagram(chart.title, partial(type(graph), graph))
    return _CHILDREN.call(partial(_draw, chart))


def _draw(chart: Chart, tell: object = None) -> str:
    import io
    import warnings

    import matplotlib
    from matplotlib.figure import Figure

    from pdecm.output.report.palette import STYLE, WIDTH

    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()  # the caller's own style is not the page's
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser has its own fonts
        figure = Figure((WIDTH, 3), layout="constrained")
        match chart:
            case SiteMap() if len(chart.x):
                from pdecm.output.report.maps import draw_map

                draw_map(figure, chart)
            case Diagram() if graph := chart.graph():
                from pdecm.output.report.diagrams import draw_diagram

                draw_diagram(figure, graph)
            case _:
                return ""
        text = io.StringIO()
        figure.savefig(text, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return '<svg style="max-width:100%;height:auto"' + text.getvalue().partition("<svg")[2]
