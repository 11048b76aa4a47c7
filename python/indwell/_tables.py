"""Turns columns of Python values into the core's table."""

from typing import Any

import numpy as np

from indwell import _core


def _text(cell: Any, *, numeric: bool) -> str:
    if isinstance(cell, (str, bytes)):
        return cell if isinstance(cell, str) else cell.decode()
    text = str(int(cell) if numeric and isinstance(cell, (bool, np.bool_)) else cell)
    return "" if text in ("None", "nan", "NaT", "<NA>") else text


def table_of(columns: list[tuple[Any, Any]], model: _core.Model) -> _core.Table:
    """Give the features of `model`, from (name, cells) pairs: by name, if the names are strings."""
    names = [name for name, _ in columns]
    positions = model.match_features(list(map(str, names)), any(isinstance(name, str) for name in names))
    table = _core.Table()
    for name, position, numeric in zip(model.feature_names, positions, model.takes_numbers, strict=True):
        cells = np.asarray(columns[position][1])
        if cells.ndim != 1:
            raise ValueError(f"Column {name!r} must appear once, and hold one value for each row.")
        # A number that stands for a category goes as text, which keeps all its digits.
        if numeric and cells.dtype.kind in "biuf":
            table.add_numbers(name, np.ascontiguousarray(cells, np.float64))
        else:
            cells = cells.astype("datetime64[s]") if cells.dtype.kind == "M" else cells
            table.add_text(name, [_text(cell, numeric=numeric) for cell in cells])
    return table
