"""Model files, as the command `indwell fit` and the estimators' `save` write them."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from indwell import _core, _labels
from indwell._arrays import HOST, Place, is_real, place_of
from indwell._core import Task
from indwell._run import run_options
from indwell._tables import table_of


class Model:
    """A trained model with its feature preparation and its labels; `load` makes one.

    `predict` and `predict_proba` take a DataFrame or a dict of columns (matched by name), an array or a list
    of rows (matched by position), or the path of a table file.

    Attributes
    ----------
    task : "regress", "classify" or "multilabel"
    classes_ : the labels, under "classify"
    n_features_in_ : the number of columns that the model reads
    feature_names_in_ : their names, if the training data had any
    parameters : those of the Python estimator that saved the file, if one did
    device, threads : where to predict, as for the estimators
    """

    def __init__(self, content: _core.Model, device: str = "auto", threads: int | None = None) -> None:
        self._content, self.device, self.threads = content, device, threads
        saved = json.loads(content.parameters or "{}")
        self.parameters: dict[str, Any] = saved.get("parameters", {})
        self.task: str = content.target.task.name
        self.n_features_in_ = len(content.feature_names)
        if content.named:
            self.feature_names_in_ = np.array(content.feature_names, object)
        if content.target.task == Task.classify:
            self.classes_ = _labels.read(content.target, saved.get("label_dtype"))

    def __repr__(self) -> str:
        return f"<indwell.Model: {self.task}, {self.n_features_in_} features>"

    def __getstate__(self) -> dict[str, Any]:
        return {"file": self._content.to_bytes(), "threads": self.threads}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The device is left out, as the next machine may not have it.
        Model.__init__(self, _core.Model.from_bytes(state["file"]), threads=state["threads"])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, replacing `path` atomically."""
        self._content.save(path)

    def predict(self, X: Any) -> Any:
        """Give each row's label, or its value in the target's own units (a column for each target)."""
        place = place_of(X)
        prediction = self._predict(X, place, probabilities=False)
        values = prediction.take_values()
        values = values.reshape(-1, prediction.columns) if prediction.columns > 1 else values
        if self.task == "regress":
            return values if place is HOST else place.from_host(values.astype(np.float32))
        answers = self.classes_[values.astype(int)] if self.task == "classify" else values.astype(int)
        return place.from_host(answers) if place.can_hold(answers) else answers

    def predict_proba(self, X: Any) -> Any:
        """Give a float32 column of probabilities for each label."""
        if self.task == "regress":
            raise ValueError("This model predicts values, which have no probabilities; call predict.")
        place = place_of(X)
        return place.from_host(np.asarray(self._predict(X, place, probabilities=True).take_probabilities()))

    def _predict(self, X: Any, place: Place, *, probabilities: bool) -> _core.Prediction:
        content, run = self._content, run_options(self.device, self.threads, place)
        if isinstance(X, (str, os.PathLike)):
            prediction = content.predict_file(X, probabilities, run)
        elif isinstance(X, Mapping) or hasattr(X, "columns"):
            columns = [(name, X[name]) for name in getattr(X, "columns", X)]
            prediction = content.predict_table(table_of(columns, content), probabilities, run)
        else:
            if place is HOST:
                X = X.toarray() if hasattr(X, "toarray") else X
                X = X if isinstance(X, np.ndarray) else np.array(X, object)
            if X.ndim != 2 or not is_real(X):
                raise ValueError(f"X must have rows and columns of real values; got {X.ndim}D {X.dtype}.")
            # A table keeps the digits that float32 would lose before the model's own scaling.
            if (
                place is HOST
                and X.dtype != np.float32
                and not (content.is_identity and X.dtype.kind in "biuf")
            ):
                prediction = content.predict_table(
                    table_of(list(enumerate(X.T)), content), probabilities, run
                )
            else:
                prediction = content.predict_matrix(place.lend(X), probabilities, run)
        for note in prediction.notes:
            warnings.warn(note, stacklevel=3)
        return prediction


def load(path: str | os.PathLike[str], *, device: str = "auto", threads: int | None = None) -> Model:
    """Open a model file that the command `indwell fit`, or an estimator's `save`, wrote."""
    Path(path).stat()  # raises FileNotFoundError, as Python's own functions do
    return Model(_core.Model.load(path), device, threads)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else None


def save_estimator(
    path: str | os.PathLike[str], estimator: Any, network: _core.Network, target: _core.Target
) -> None:
    saved = {"estimator": type(estimator).__name__, "parameters": estimator.get_params()}
    if target.task == Task.classify:
        saved["label_dtype"] = estimator.classes_.dtype.str
    names = list(getattr(estimator, "feature_names_in_", []))
    _core.Model(network, names, target, json.dumps(saved, default=_plain)).save(path)
