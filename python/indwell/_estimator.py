"""What every estimator does with its arguments and its device."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.validation import validate_data

from indwell import _core
from indwell._arrays import HOST, Place, is_real, lives_in, on_host
from indwell._rules import is_integer
from indwell._run import run_options

_SLICE_CELLS = 2**19


def _is_plain(array: Any) -> bool:
    """Tell whether `array` needs no validation but the core's, which costs a fraction of scikit-learn's."""
    return type(array) is np.ndarray and array.dtype.kind in "biuf" and array.size > 0


def _frame_values(frame: Any) -> np.ndarray:
    """Convert a pandas frame in slices, as converting it whole holds up to three copies."""
    plain = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in frame.dtypes)
    values = np.empty(frame.shape, np.float32)
    step = max(1, _SLICE_CELLS // frame.shape[1])
    for first in range(0, len(frame), step):
        rows = frame.iloc[first : first + step]
        if plain:
            rows = rows.to_numpy(np.float32)
        else:
            rows = check_array(rows, accept_sparse=True, dtype=np.float32, ensure_all_finite=False)
        values[first : first + step] = _dense(rows)
    return values


def _dense(array: Any) -> Any:
    return array.toarray(order="C") if issparse(array) else array


class Estimator(BaseEstimator):  # type: ignore[misc]
    device: str
    threads: int | None
    random_state: Any
    n_features_in_: int

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Parameters that are newer than the pickle take their defaults.
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
        super().__setstate__(defaults | state)

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        """Leave the estimator as it was if a fit fails or is interrupted."""
        before = vars(self).copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _seed(self) -> int:
        if is_integer(self.random_state) and 0 <= self.random_state < 2**64:
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**63, dtype=np.int64))

    def _features(self, X: Any, place: Place, *, reset: bool) -> Any:
        """Check `X` against the features seen in training, or record them; give it as an array in `place`."""
        if place is not HOST:
            if X.ndim != 2 or not is_real(X):
                raise ValueError(f"X must be a 2D array of real numbers; got {X.ndim}D {X.dtype}.")
            validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        X = on_host(X)
        if _is_plain(X) and X.ndim == 2 and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == getattr(self, "n_features_in_", None):
                return X
        elif hasattr(X, "iloc") and X.ndim == 2 and X.size > 0:
            if reset or list(X.columns) != list(getattr(self, "feature_names_in_", ())):
                validate_data(self, X, reset=reset, skip_check_array=True)
            return _frame_values(X)
        X = validate_data(
            self, X, reset=reset, accept_sparse=True, dtype=np.float32, order="C", ensure_all_finite=False
        )
        return _dense(X)

    def _targets(self, y: Any, dtype: Any) -> np.ndarray:
        """Give `y` on the host: a vector, or a matrix of two or more columns."""
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = on_host(y)
        if not (_is_plain(y) and y.ndim in (1, 2)):
            y = _dense(check_array(y, accept_sparse=True, ensure_2d=False, dtype=dtype, input_name="y"))
        return np.asarray(column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y)

    def _weights(self, sample_weight: Any, rows: int, place: Place) -> Any:
        """Lend the core a column of sample weights, if there are any."""
        if sample_weight is None:
            return None
        if not lives_in(sample_weight, place):
            place, sample_weight = HOST, np.asarray(on_host(sample_weight), np.float32)
            if sample_weight.ndim == 0:
                sample_weight = np.full(rows, sample_weight)
        if sample_weight.shape != (rows,):
            raise ValueError(f"sample_weight has shape {tuple(sample_weight.shape)}, and X needs ({rows},).")
        return place.lend(sample_weight[:, None])

    def _prediction_run(self, place: Place) -> _core.Run:
        """Predict on `device`, or on the CPU if the estimator has moved to a machine without that GPU."""
        device = str(self.device)
        if problem := _core.device_problem(device):
            warnings.warn(f"The CPU predicts, as indwell {problem}.", stacklevel=4)
            device = "cpu"
        return run_options(device, self.threads, place)
