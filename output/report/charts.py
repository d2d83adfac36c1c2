"""Which module draws each kind of chart."""

from pdecm.output.blocks import Bars, Chart, Curves, HeatMap, HistogramChart, Tornado
from pdecm.output.report.bars import bars, tornado
from pdecm.output.report.curves import curves
from pdecm.output.report.heat_maps import heat_map
from pdecm.output.report.histograms import histogram


def drawn(chart: Chart) -> str:
    """As HTML, or nothing if there is nothing to draw."""
    match chart:
        case Bars():
            return bars(chart)
        case Tornado():
            return tornado(chart)
        case Curves():
            return curves(chart)
        case HistogramChart():
            return histogram(chart)
        case HeatMap():
            return heat_map(chart)
    from pdecm.output.report.painter import paint

    return paint(chart)
