"""Turns columns of Python values into the core's table."""

from typing import Any

import numpy as np

from indwell import _core


def _text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    text = str(cell)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text


def table_of(columns: list[tuple[Any, Any]], model: _core.Model) -> _core.Table:
    """Make a table for `model` from (name, cells) pairs; it has a header if the names are strings."""
    table = _core.Table()
    table.named = any(isinstance(name, str) for name, _ in columns)
    # To an estimator, True is 1; in a table file, it is a word.
    numeric_kinds = "biuf" if model.is_identity else "iuf"
    for position, (label, column) in enumerate(columns):
        name, cells = str(label) if table.named else f"column {position + 1}", np.asarray(column)
        if cells.ndim != 1:
            raise ValueError(f"Column {name!r} must appear once, and hold one value for each row.")
        if cells.dtype.kind in numeric_kinds:
            table.add_numbers(name, np.ascontiguousarray(cells, np.float64))
        else:
            cells = cells.astype("datetime64[s]") if cells.dtype.kind == "M" else cells
            table.add_text(name, [_text(cell) for cell in cells])
    return table
