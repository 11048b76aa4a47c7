"""Gradients and 100-step trajectories, against PyTorch in float64."""

import itertools

import numpy as np
import pytest

import indwell

torch = pytest.importorskip("torch")
functional = torch.nn.functional
schedulers = torch.optim.lr_scheduler

ROWS, BATCH, EPOCHS = 150, 32, 20  # five steps an epoch, the last one short
ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "logistic": torch.sigmoid,
    "gelu": functional.gelu,
}
# Each loss gives one value a row.
LOSSES = {
    "squared": lambda z, y: 0.5 * ((z - y) ** 2).sum(1),
    "poisson": lambda z, y: (z.exp() - y + torch.xlogy(y, y) - y * z).sum(1),
    "binary": lambda z, y: functional.binary_cross_entropy_with_logits(z[:, 0], y, reduction="none"),
    "multilabel": lambda z, y: functional.binary_cross_entropy_with_logits(z, y, reduction="none").sum(1),
    "softmax": lambda z, y: functional.cross_entropy(z, y.long(), reduction="none"),
}
# Our parameters, then PyTorch's class and arguments.
OPTIMIZERS = {
    "sgd": ({"solver": "sgd", "momentum": 0}, "SGD", {}),
    "momentum": ({"solver": "sgd", "momentum": 0.8, "nesterovs_momentum": False}, "SGD", {"momentum": 0.8}),
    "nesterov": ({"solver": "sgd"}, "SGD", {"momentum": 0.9, "nesterov": True}),
    "rmsprop": (
        {"solver": "rmsprop", "momentum": 0.5, "rms_decay": 0.95},
        "RMSprop",
        {"momentum": 0.5, "alpha": 0.95},
    ),
    "adam": ({"beta_1": 0.8, "beta_2": 0.99, "epsilon": 1e-6}, "Adam", {"betas": (0.8, 0.99), "eps": 1e-6}),
    "adamw": ({"solver": "adamw", "weight_decay": 0.3}, "AdamW", {"weight_decay": 0.3}),
    "nadam": ({"solver": "nadam"}, "NAdam", {}),
}
SCHEDULES = {
    "constant": lambda optimizer: schedulers.LambdaLR(optimizer, lambda _: 1),
    "cosine": lambda optimizer: schedulers.CosineAnnealingLR(optimizer, EPOCHS, eta_min=1e-4),
    "sgdr": lambda optimizer: schedulers.CosineAnnealingWarmRestarts(optimizer, 3, 2, eta_min=1e-4),
}


class Problem:
    """Data and starting weights, for both libraries."""

    def __init__(self, loss, activation, device, hidden=(19, 10), weighted=False):
        random = np.random.default_rng(1)
        self.loss, self.activation, self.device, self.hidden = loss, activation, device, hidden
        self.X = random.normal(size=(ROWS, 7)).astype(np.float32)
        self.y, outputs = {
            "squared": (np.sin(self.X[:, :3]), 3),
            "poisson": (random.poisson(np.exp(self.X[:, :2] / 2)), 2),
            "binary": (self.X[:, 0] * self.X[:, 1] > 0, 1),
            "multilabel": ((self.X[:, :3] > 0).astype(int), 3),
            "softmax": (self.X[:, :5].argmax(1), 5),
        }[loss]
        self.weights = random.uniform(0, 3, ROWS).astype(np.float32) if weighted else None
        shapes = list(itertools.pairwise([7, *hidden, outputs]))
        self.coefs = [np.float32(random.normal(size=shape) / np.sqrt(2 * shape[0])) for shape in shapes]
        self.intercepts = [np.float32(random.normal(size=shape[1]) / 10) for shape in shapes]

    def estimator(self, **parameters):
        parameters |= {
            "hidden_layer_sizes": self.hidden,
            "activation": self.activation,
            "device": self.device,
        }
        parameters |= {"shuffle": False, "warm_start": True, "n_iter_no_change": np.inf}
        if self.loss in ("squared", "poisson"):
            mlp = indwell.MLPRegressor("poisson" if self.loss == "poisson" else "squared_error", **parameters)
        else:
            mlp = indwell.MLPClassifier(**parameters)
        mlp.coefs_, mlp.intercepts_ = self.coefs, self.intercepts
        return mlp

    def leaves(self):
        return [
            [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
            for arrays in (self.coefs, self.intercepts)
        ]

    def objective(self, coefs, intercepts, rows, alpha):
        weights = torch.ones(ROWS) if self.weights is None else torch.tensor(self.weights)
        z = torch.tensor(self.X[rows]).double() @ coefs[0] + intercepts[0]
        for matrix, vector in zip(coefs[1:], intercepts[1:], strict=True):
            z = ACTIVATIONS[self.activation](z) @ matrix + vector
        losses = LOSSES[self.loss](z, torch.tensor(self.y[rows]).double())
        penalty = 0.5 * alpha * sum((matrix**2).sum() for matrix in coefs)
        return ((weights[rows] * losses).sum() + penalty) / (len(z) * weights.double().mean())

    def trajectory(self, optimizer_name, schedule, rate, alpha):
        coefs, intercepts = self.leaves()
        _, kind, arguments = OPTIMIZERS[optimizer_name]
        groups = [{"params": coefs}, {"params": intercepts, "weight_decay": 0}]
        optimizer = getattr(torch.optim, kind)(groups, lr=rate, **arguments)
        scheduler = SCHEDULES[schedule](optimizer)
        curve = np.zeros(EPOCHS)
        for epoch in range(EPOCHS):
            for first in range(0, ROWS, BATCH):
                optimizer.zero_grad()
                loss = self.objective(coefs, intercepts, slice(first, first + BATCH), alpha)
                loss.backward()
                optimizer.step()
                curve[epoch] += loss.item() * min(BATCH, ROWS - first) / ROWS
            scheduler.step()
        return [leaf.detach().numpy() for leaf in coefs + intercepts], curve


def check_trajectory(problem, optimizer, schedule, *, incremental=False):
    rate, alpha = 0.003, 0.05
    mlp = problem.estimator(
        **OPTIMIZERS[optimizer][0],
        **{"learning_rate": schedule, "restart_period": 3, "min_learning_rate": 1e-4},
        **{"learning_rate_init": rate, "alpha": alpha, "batch_size": BATCH, "max_iter": EPOCHS},
    )
    for _ in range(EPOCHS if incremental else 1):
        (mlp.partial_fit if incremental else mlp.fit)(problem.X, problem.y, problem.weights)

    parameters, curve = problem.trajectory(optimizer, schedule, rate, alpha)
    # A hundred roundings of a weight near 1; the weights move thousands of times further.
    for ours, theirs in zip(mlp.coefs_ + mlp.intercepts_, parameters, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
    np.testing.assert_allclose(mlp.loss_curve_, curve, rtol=1e-5)


@pytest.mark.parametrize("hidden", [(), (19, 10), (300, 270, 33)], ids=str)
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_gradient(device, loss, activation, hidden):
    problem = Problem(loss, activation, device, hidden, weighted=True)
    # One step over all rows, so long that the weights' own rounding does not hide the gradient.
    rate = 1024
    mlp = problem.estimator(solver="sgd", momentum=0, learning_rate_init=rate, alpha=0.1, max_iter=1)
    mlp.fit(problem.X, problem.y, problem.weights)

    coefs, intercepts = problem.leaves()
    objective = problem.objective(coefs, intercepts, slice(None), alpha=0.1)
    objective.backward()
    assert mlp.loss_ == pytest.approx(objective.item(), rel=2e-6)
    largest = max(leaf.grad.abs().max().item() for leaf in coefs + intercepts)
    for after, leaf in zip(mlp.coefs_ + mlp.intercepts_, coefs + intercepts, strict=True):
        gradient = (leaf.detach().numpy() - after) / rate
        np.testing.assert_allclose(gradient, leaf.grad.numpy(), rtol=0, atol=3e-6 * largest)


@pytest.mark.parametrize("schedule", SCHEDULES)
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_trajectory_of_each_optimizer_and_schedule(device, optimizer, schedule):
    check_trajectory(Problem("squared", "tanh", device), optimizer, schedule)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("loss", LOSSES)
def test_trajectory_of_each_loss_and_activation(device, loss, activation):
    check_trajectory(Problem(loss, activation, device, weighted=True), "adam", "constant")


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_partial_fit_follows_the_same_trajectory(device, optimizer):
    check_trajectory(Problem("squared", "gelu", device), optimizer, "sgdr", incremental=True)


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov"])
def test_trajectory_of_a_large_network(device, optimizer):
    check_trajectory(Problem("softmax", "tanh", device, hidden=(600, 400)), optimizer, "cosine")
