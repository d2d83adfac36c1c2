"""Which module draws each kind of chart."""

from pdecm.output.blocks import Bars, Chart, Curves, Diagram, HeatMap, HistogramChart, SiteMap, Tornado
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
        case SiteMap():
            from pdecm.output.report.maps import site_map

            return site_map(chart)
        case Diagram():
            from pdecm.output.report.diagrams import diagram

            return diagram(chart.graph())
