"""Times the whole `indwell fit mlp` command beside a pandas and scikit-learn script that reaches its score.

    python bench/fit_command.py housing.csv --target median_house_value

Both read the table, train on four rows in five, score on the fifth, refit on every row and save the model.
The script gets the batch size, learning rate and number of epochs that reach the score soonest, found
beforehand and not timed. It is also timed with scikit-learn's defaults.
"""

import argparse
import itertools
import json
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

Settings = dict[str, Any]
MOST_EPOCHS = 300


def prepare(table: pd.DataFrame, target: str, training: np.ndarray) -> tuple[Any, np.ndarray, np.ndarray]:
    features, y = table.drop(columns=target), table[target]
    preparation = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ).fit(features[training])
    x = preparation.transform(features).astype(np.float32)
    if not pd.api.types.is_float_dtype(y):
        return preparation, x, pd.factorize(y)[0]
    return preparation, x, ((y - y[training].mean()) / y[training].std()).to_numpy(np.float32)


def network(y: np.ndarray, settings: Settings) -> Any:
    kind = MLPRegressor if y.dtype.kind == "f" else MLPClassifier
    return kind(hidden_layer_sizes=(64, 32), random_state=np.random.RandomState(0), **settings)


def peer(table: pd.DataFrame, target: str, settings: Settings, output: Path) -> None:
    training = np.arange(len(table)) % 5 != 4
    _, x, y = prepare(table, target, training)
    score = network(y, settings).fit(x[training], y[training]).score(x[~training], y[~training])
    preparation, x, y = prepare(table, target, np.ones_like(training))
    output.write_bytes(pickle.dumps((preparation, network(y, settings).fit(x, y))))
    print(json.dumps({"score": score}))


def tune(table: pd.DataFrame, target: str, goal: float) -> Settings | None:
    """The settings that reach `goal` in the least time, if any do."""
    training = np.arange(len(table)) % 5 != 4
    _, x, y = prepare(table, target, training)
    best, best_seconds = None, float("inf")
    for batch_size, rate in itertools.product((512, 256, 128), (0.01, 0.003)):
        settings = {"batch_size": batch_size, "learning_rate_init": rate, "n_iter_no_change": MOST_EPOCHS}
        model, seconds = network(y, settings), 0.0
        classes = {} if y.dtype.kind == "f" else {"classes": np.unique(y)}
        for epoch in range(1, MOST_EPOCHS + 1):
            start = time.process_time()
            model.partial_fit(x[training], y[training], **classes)
            seconds += time.process_time() - start
            if seconds > best_seconds:
                break
            if model.score(x[~training], y[~training]) >= goal:
                best, best_seconds = settings | {"max_iter": epoch}, seconds
                break
    return best


def timed(*command: object) -> tuple[float, float]:
    """The seconds that a command takes, and the score that it prints."""
    start = time.perf_counter()
    result = subprocess.run([str(word) for word in command], capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(result.stdout)["score"]


def compare(table: pd.DataFrame, arguments: argparse.Namespace, folder: Path) -> None:
    ours = [arguments.indwell, "fit", "mlp", "--target", arguments.target, "--json", "-o", folder / "model"]
    # The score to reach is indwell's on the very rows that score the script.
    training = np.arange(len(table)) % 5 != 4
    table[training].to_csv(folder / "train.csv", index=False)
    table[~training].to_csv(folder / "test.csv", index=False)
    goal = timed(*ours, folder / "train.csv", "--test", folder / "test.csv")[1]
    tuned = tune(table, arguments.target, goal - arguments.margin)
    print(f"indwell scores {goal:.4f}; scikit-learn's fastest way to within {arguments.margin}: {tuned}")

    script = [
        sys.executable,
        __file__,
        arguments.table,
        "--target",
        arguments.target,
        "--output",
        folder / "pickle",
    ]
    commands = {"indwell": [*ours, arguments.table], "scikit-learn, defaults": [*script, "--peer", "{}"]}
    if tuned:
        commands["scikit-learn, tuned"] = [*script, "--peer", json.dumps(tuned)]
    rounds = [{name: timed(*command) for name, command in commands.items()} for _ in range(arguments.repeats)]
    best = {name: min(results[name] for results in rounds) for name in commands}
    for name, (seconds, score) in best.items():
        ratio = seconds / best["indwell"][0]
        print(f"{name:24} {seconds:6.2f} s {ratio:6.1f}x   score {goal if name == 'indwell' else score:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", type=Path, help="a CSV file with a header")
    parser.add_argument("--target", required=True, help="regressed on if it holds floats, else classified")
    parser.add_argument("--indwell", default=Path(__file__).parents[1] / "build/indwell")
    parser.add_argument(
        "--margin", type=float, default=0.002, help="how far under indwell's score still counts"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--peer", type=json.loads, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "Stochastic Optimizer")
    # Products this small are slower on several BLAS threads than on one.
    threadpool_limits(1)
    table = pd.read_csv(arguments.table)
    if arguments.peer is not None:
        peer(table, arguments.target, arguments.peer, arguments.output)
        return
    with tempfile.TemporaryDirectory() as folder:
        compare(table, arguments, Path(folder))


if __name__ == "__main__":
    main()
