import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

AREA = ("--target", "area", "--drop", "size")
QUICK = ("--epochs", 20)


def test_reports_the_score_that_predict_reaches(cli, shapes):
    shapes[:200].to_csv("train.csv", index=False)
    shapes[200:].to_csv("test.csv", index=False)
    report = cli.fit("train.csv", *AREA, "--test", "test.csv")
    assert report["score"] > 0.99
    assert report["score"] == pytest.approx(r2_score(shapes.area[200:], cli.predict("test.csv").prediction))


def test_a_score_on_noise_is_no_better_than_chance(cli):
    random = np.random.default_rng(0)
    np.save("noise.npy", np.c_[random.normal(size=(600, 20)), random.integers(0, 2, 600)])
    report = cli.fit("noise.npy", "--epochs", 100, "--l2", 0)
    assert report["score"] < 0.65
    # The saved model saw every row.
    assert (cli.predict("noise.npy").prediction == np.load("noise.npy")[:, -1]).mean() > 0.97


@pytest.mark.parametrize("rows", [300, 10_000])
def test_does_not_overfit_noisy_rows(cli, rows):
    random = np.random.default_rng(0)
    x = random.normal(size=(rows + 3000, 30))
    table = np.c_[x, x.sum(axis=1) / 30**0.5 + random.normal(size=len(x))]
    np.save("train.npy", table[:rows])
    np.save("test.npy", table[rows:])
    # Half of the variance is noise.
    assert cli.fit("train.npy", "--test", "test.npy")["score"] > 0.38


def test_says_what_it_read_and_names_the_model_after_the_table(cli, shapes):
    for name in ("shapes.safetensors", "shapes-2.safetensors"):
        result = cli.run("fit", "mlp", "shapes.csv", *QUICK, "--device", "cpu")
        assert "300 rows and 5 columns" in result.stderr
        assert "\r" not in result.stderr
        assert "on 60 held-out rows" in result.stdout
        assert f"Saved {name}" in result.stdout
        assert "on cpu" in result.stdout


def test_the_seed_alone_decides_the_bytes(cli, shapes):
    def fitted(*arguments):
        cli.fit("shapes.csv", "--device", "cpu", *arguments)
        return Path("model").read_bytes()

    assert fitted("--threads", 1) == fitted("--threads", 3) != fitted("--seed", 1)


@pytest.mark.parametrize(
    "options",
    [
        {"sep": ";", "decimal": ","},
        {"sep": "\t", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        {"sep": " "},
        {"quoting": 1},
        {"index": True},
    ],
)
def test_every_way_to_save_gives_the_same_model(cli, shapes, options):
    cli.fit("shapes.csv", *AREA, *QUICK)
    expected = Path("model").read_bytes()
    shapes.to_csv("saved.csv", **{"index": False} | options)
    cli.fit("saved.csv", *AREA, *QUICK)
    assert Path("model").read_bytes() == expected


def test_reads_a_pipe(cli, shapes):
    text = Path("shapes.csv").read_text()
    cli.fit("-", *QUICK, input=text)
    assert cli("predict", "model", "/dev/stdin", "-o", "/dev/stdout", input=text) == cli(
        "predict", "model", "shapes.csv"
    )


@pytest.mark.parametrize("dtype", ["<f2", "<f4", ">f8", "i1", "<u2", ">i4", "<i8", "bool"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_an_array_equals_its_text(cli, dtype, order):
    numbers = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 100, (70, 4))
    numbers[:, -1] %= 2
    np.savetxt("numbers.txt", numbers, "%d")
    np.save("numbers.npy", np.array(numbers, dtype, order=order))
    cli.fit("numbers.txt", *QUICK)
    expected = Path("model").read_bytes()
    cli.fit("numbers.npy", *QUICK)
    assert Path("model").read_bytes() == expected


def test_predict_adds_probabilities_and_finds_columns_by_name(cli, shapes):
    cli.fit("shapes.csv", "--drop", "area")
    answers = cli.predict("shapes.csv", "--probabilities")
    assert list(answers) == ["prediction", "probability_large", "probability_small"]
    assert (answers.prediction == shapes["size"]).mean() > 0.95
    assert ((answers.probability_large > 0.5) == (answers.prediction == "large")).all()
    np.testing.assert_allclose(answers.iloc[:, 1:].sum(axis=1), 1, atol=1e-6)
    shapes[["shape", "height", "width"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    assert cli.predict("new.csv", "--probabilities").equals(answers)
    assert json.loads(cli("predict", "model", "new.csv", "--json"))["columns"]["prediction"] == list(
        answers.prediction
    )


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (("0", "1"),) * 2,
        (("0.0", "1.0"),) * 2,
        (("-1", "+1"),) * 2,
        (("=1+1", '"a, b"'), ("'=1+1", '"a, b"')),
    ],
)
def test_labels_keep_their_spelling_but_are_never_formulas(cli, labels, written):
    Path("t.csv").write_text("x,y\n" + "".join(f"{i % 2 + i / 100},{labels[i % 2]}\n" for i in range(40)))
    cli.fit("t.csv")
    assert tuple(cli("predict", "model", "t.csv").splitlines()[1:3]) == written


def test_several_targets(cli, shapes):
    shapes.assign(
        edge=shapes.width + shapes.height, wide=shapes.width.gt(5) * 1, tall=shapes.height.gt(5) * 1
    ).to_csv("t.csv")
    assert cli.fit("t.csv", "--target", "area,edge")["score"] > 0.98
    assert r2_score(shapes.width + shapes.height, cli.predict("t.csv").prediction_edge) > 0.98
    assert cli.fit("t.csv", "--target", "wide", "--target", "tall")["task"] == "multilabel"
    assert (cli.predict("t.csv").prediction_tall == shapes.height.gt(5)).mean() > 0.95


def test_weights_decide_between_rows_that_disagree(cli):
    rows = [(x, x + shift, weight) for x in np.linspace(0, 1, 100) for shift, weight in ((0, 900), (1, 100))]
    pd.DataFrame(rows, columns=["x", "y", "w"]).to_csv("t.csv", index=False)
    cli.fit("t.csv", "--weight", "w")
    assert cli.predict("t.csv").prediction.mean() == pytest.approx(0.6, abs=0.03)


def test_learns_from_dates_and_from_small_changes_in_large_numbers(cli):
    random = np.random.default_rng(0)
    a, b = random.uniform(size=(2, 400))
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta((b * 300).round(), "D")
    table = pd.DataFrame({"stamp": 1.7e9 + 10 * a, "day": day, "y": 1e9 + a + b})
    table.to_csv("t.csv", index=False)
    assert cli.fit("t.csv")["score"] > 0.99
    table.to_csv("new.csv", date_format="%d/%m/%Y")
    assert r2_score(table.y, cli.predict("new.csv").prediction) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        *(f"--optimizer {name}" for name in ("sgd", "momentum", "nesterov", "rmsprop", "adam", "nadam")),
        *(
            f"--schedule {name}"
            for name in ("constant", "warm-restarts", "adaptive", "inverse-scaling --decay-power 0.1")
        ),
        "--activation tanh --init he --no-shuffle",
        "--hidden 256,256,256",
        "--hidden none --loss poisson",
        "--batch-size 1000 --no-bias",
    ],
)
def test_each_choice_learns_with_the_other_defaults(cli, shapes, options):
    assert cli.fit("shapes.csv", *AREA, "--l2", 0.01, *options.split())["score"] > 0.9


def test_stops_early_and_writes_the_loss_curve(cli, shapes):
    report = cli.fit(
        "shapes.csv", "--epochs", 5000, "--validation-fraction", 0.2, "--loss-curve", "curve.csv"
    )
    curve = pd.read_csv("curve.csv")
    assert report["stopped_early"]
    assert list(curve) == ["epoch", "loss", "validation_score"]
    assert list(curve.loss) == pytest.approx(report["loss_curve"])


def test_the_file_is_what_its_documentation_says(cli, shapes):
    safetensors = pytest.importorskip("safetensors")
    cli.fit("shapes.csv", *AREA, *QUICK, "--hidden", 8)
    with safetensors.safe_open("model", "numpy") as file:
        metadata, tensor = file.metadata(), file.get_tensor
        width, height, shape = json.loads(metadata["preparation"])["features"]
        inputs = [
            (shapes[f["name"]] - f["scaling"]["center"]) / f["scaling"]["scale"] for f in (width, height)
        ]
        inputs += [shapes["shape"] == category for category in shape["categories"]]
        hidden = np.maximum(np.transpose(inputs) @ tensor("layers.0.weight") + tensor("layers.0.bias"), 0)
        output = hidden @ tensor("layers.1.weight") + tensor("layers.1.bias")
    [scaling] = json.loads(metadata["target"])["scalings"]
    expected = scaling["center"] + scaling["scale"] * output[:, 0]
    np.testing.assert_allclose(cli.predict("shapes.csv").prediction, expected, atol=1e-4)


def test_opens_a_model_of_format_1(cli):
    folder = Path(__file__).parent / "format-1"
    Path("model").write_bytes((folder / "model.safetensors").read_bytes())
    pd.testing.assert_frame_equal(
        cli.predict(folder / "table.csv", "--probabilities"), pd.read_csv(folder / "answers.csv"), atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "header_lines", "options"),
    [
        ("penguins.csv", 1, "--target species"),
        ("concrete.csv", 1, ""),
        ("winequality-white.csv", 1, "--task regress"),
        ("letterdata.csv", 1, "--target letter"),
        ("housing.csv", 1, "--target median_house_value"),
        ("adult-train.csv", 0, ""),
    ],
)
def test_scores_as_well_as_scikit_learn(cli, real_tables, name, header_lines, options):
    lines = [line for line in (real_tables / name).read_text().splitlines(keepends=True) if line.strip()]
    header, rows = lines[:header_lines], lines[header_lines:]
    Path("train.csv").write_text("".join(header + [row for i, row in enumerate(rows) if i % 5 != 4]))
    Path("test.csv").write_text("".join(header + rows[4::5]))
    arguments = ("train.csv", "--test", "test.csv", "--hidden", "64,32", *options.split())
    score = np.mean([cli.fit(*arguments, "--seed", seed)["score"] for seed in range(3)])
    peer = pd.read_csv(real_tables / "sklearn_scores.csv", index_col=["file", "model"]).loc[name, "mlp"]
    assert score >= peer.score_mean - max(0.02 if peer.metric == "r2" else 0.01, 1 / len(rows[4::5]))


def test_one_wild_value_does_not_spoil_its_column(cli, shapes):
    shapes.loc[7, "width"] = 99_999_999
    shapes.to_csv("t.csv", index=False)
    assert "capped the extreme values of 'width'" in cli.fit("t.csv", *AREA)["notes"]
    assert r2_score(shapes.area, cli.predict("t.csv").prediction) > 0.97


@pytest.mark.parametrize("name", ["t.csv", "t.npy"])
def test_a_code_for_missing_values_holds_in_new_data_too(cli, shapes, name):
    table = shapes[["width", "height", "area"]].to_numpy(copy=True)
    table[::10, 0] = np.nan
    np.save("blank.npy", table)
    np.save("t.npy", np.nan_to_num(table, nan=-999))
    np.savetxt("t.csv", np.load("t.npy"), delimiter=",")
    cli.fit("blank.npy", *QUICK)
    expected = cli.predict("blank.npy")
    cli.fit(name, *QUICK, "--missing", -999)
    np.testing.assert_allclose(cli.predict(name), expected, atol=1e-3)


@pytest.mark.parametrize("task", ["regress", "classify"])
def test_learns_from_thousands_of_categories_with_few_inputs(cli, task):
    random = np.random.default_rng(0)
    shop, x = random.integers(0, 3000, 35_000), random.normal(size=35_000)
    y = x + random.normal(size=3000)[shop] + 0.5 * random.normal(size=len(x))
    table = pd.DataFrame({"shop": shop, "noise": random.permutation(shop), "x": x})
    table["y"] = y if task == "regress" else np.digitize(y, [-1, 1])
    table[["shop", "noise"]] = "s" + table[["shop", "noise"]].astype(str)
    table[:30_000].to_csv("train.csv", index=False)
    table[30_000:].to_csv("test.csv", index=False)
    report = cli.fit("train.csv", "--task", task)
    assert report["features"] == ["shop", "x"]
    assert report["widths"][0] == (2 if task == "regress" else 4)
    truth, answers = table.y[30_000:].to_numpy(), cli.predict("test.csv").prediction
    score = r2_score(truth, answers) if task == "regress" else (truth == answers).mean()
    # Without the shop, R^2 is 0.44 and the accuracy 0.61.
    assert score > 0.7
    assert report["score"] == pytest.approx(score, abs=0.03)


def test_says_why_a_score_may_mislead(cli, shapes):
    assert cli.fit("shapes.csv", *AREA, *QUICK)["notes"] == []
    assert "training table" in cli.fit("shapes.csv", *AREA, *QUICK, "--test", "./shapes.csv")["notes"][0]
    shapes.loc[7, "area"] = 99_999_999
    shapes.to_csv("t.csv", index=False)
    assert "1e+08 in row 8" in cli.fit("t.csv", *AREA, *QUICK)["notes"][0]
