"""Searches for a network that reads handwritten digits, then saves the best one and opens it again."""

import tempfile
from pathlib import Path

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split

import indwell

pixels, digits = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(pixels / 16, digits, random_state=0)

search = GridSearchCV(
    indwell.MLPClassifier(learning_rate_init=0.01, random_state=0),
    {"hidden_layer_sizes": [(32,), (64, 32)], "solver": ["adam", "nadam"], "activation": ["relu", "gelu"]},
    cv=3,
).fit(X_train, y_train)
print(f"best, on {search.best_estimator_.device_}: {search.best_params_}")

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "digits.safetensors"
    search.best_estimator_.save(path)
    model = indwell.load(path)
print(f"test accuracy: {(model.predict(X_test) == y_test).mean():.3f}")
