"""The one reader of CSV files, workbooks and frames. Its libraries load only when a file is opened."""

from typing import TYPE_CHECKING

from pdecm.common.lazy import handed_on
from pdecm.datafiles.reading import Reading

if TYPE_CHECKING:
    from pdecm.datafiles.column import Column
    from pdecm.datafiles.opening import Frame, header_names, open_table, open_table_with_any, split_sheet
    from pdecm.datafiles.table import DataTable
else:
    _HOMES = {
        "Column": "pdecm.datafiles.column",
        "DataTable": "pdecm.datafiles.table",
        "Frame": "pdecm.datafiles.opening",
        "header_names": "pdecm.datafiles.opening",
        "open_table": "pdecm.datafiles.opening",
        "open_table_with_any": "pdecm.datafiles.opening",
        "split_sheet": "pdecm.datafiles.opening",
    }
    __getattr__ = handed_on(__name__, _HOMES)

__all__ = [
    "Column",
    "DataTable",
    "Frame",
    "Reading",
    "header_names",
    "open_table",
    "open_table_with_any",
    "split_sheet",
]
