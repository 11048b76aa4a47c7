import io
import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

SLURM_EXAMPLE = Path(__file__).parents[2] / "examples/slurm/matmul_cases.sh"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def save(**arrays):
    for name, array in arrays.items():
        np.save(name, array)


def save_raw(path, matrix, style="%.9g"):
    np.savetxt(path, matrix, style, header="{} {}".format(*matrix.shape), comments="")


def load_raw(path):
    words = Path(path).read_text().split()
    return np.array(words[2:], np.float32).reshape(int(words[0]), int(words[1]))


def verdict(cli, *arguments):
    result = cli.run("matmul", *arguments)
    assert result.returncode == {"PASS": 0, "FAIL": 1}[result.stdout[:4]], result.stderr
    return result.stdout


@pytest.fixture
def cases():
    if "INDWELL_TEST_DATA" not in os.environ:
        pytest.skip("INDWELL_TEST_DATA is not set")
    return Path(os.environ["INDWELL_TEST_DATA"]) / "matmul"


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5, 7), (7, 3)),
        ((7,), (7, 3)),
        ((5, 7), (7,)),
        ((7,), (7,)),
        ((4, 5, 7), (4, 7, 3)),
        ((4, 5, 7), (7, 3)),
        ((1, 5, 7), (4, 7, 3)),
        ((7,), (4, 7, 3)),
        ((4, 5, 7), (7,)),
        ((0, 7), (7, 3)),
        ((5, 0), (0, 3)),
        ((0, 5, 7), (7, 3)),
    ],
)
def test_dimensions_pair_as_in_numpy(cli, left, right, order):
    a, b = normal(*left), normal(*right, seed=1)
    start = normal(*np.shape(a @ b), seed=2)
    wanted = -2 * (a.astype(float) @ b) + 0.5 * start
    save(
        **{
            name: np.array(x, order=order)
            for name, x in {"a": a, "b": b, "start": start, "e": wanted}.items()
        }
    )
    options = ["--alpha", -2, "--add", "start.npy", "--beta", 0.5, "--check", "e.npy"]
    assert verdict(cli, "a.npy", "b.npy", "-o", "c.NPY", *options).startswith("PASS")
    np.testing.assert_allclose(np.load("c.NPY"), np.asarray(wanted, np.float32), atol=1e-5, strict=True)


def test_operands_are_transposed(cli):
    a, b = normal(2, 7, 5), normal(3, 7)
    save(a=a)
    save_raw("b.raw", b)
    cli("matmul", "a.npy", "b.raw", "--transpose-a", "--transpose-b", "-o", "c.npy")
    np.testing.assert_allclose(np.load("c.npy"), a.transpose(0, 2, 1) @ b.T, atol=1e-5)


@pytest.mark.parametrize("kind", ["<f4", ">f4", "f2", "f8", ">f8", "i1", ">i2", "u4", "i8", "?"])
def test_other_types_are_converted_and_the_user_is_told(cli, kind):
    a = np.arange(12).reshape(3, 4).astype(kind)
    save(a=a, b=np.eye(4, dtype=np.float32))
    result = cli.run("matmul", "a.npy", "b.npy", "-o", "c.npy")
    np.testing.assert_array_equal(np.load("c.npy"), a.astype(np.float32), strict=True)
    assert (f"converted a.npy from {a.dtype.name} to float32" in result.stderr) == ("f4" not in kind)


def test_formats_are_known_by_content_and_pass_through_pipes(cli):
    a, b = normal(40, 30), normal(30, 20)
    save(b=b)
    Path("b.npy").rename("b.raw")
    save_raw("a.npy", a)
    cli("matmul", "a.npy", "b.raw", "-o", "c.npy")
    for operands, piped in [(["-", "b.raw"], "a.npy"), (["a.npy", "-"], "b.raw")]:
        command = cli.command("matmul", *operands, "-o", "-")
        text = subprocess.run(command, input=Path(piped).read_bytes(), capture_output=True, check=True).stdout
        np.testing.assert_array_equal(np.loadtxt(io.BytesIO(text), np.float32, skiprows=1), np.load("c.npy"))
    np.testing.assert_allclose(np.load("c.npy"), a @ b, atol=1e-4)


def test_decimals_round_the_output_but_not_the_check(cli):
    save(a=[[1.2345, -20.0]], b=np.eye(2))
    cli("matmul", "a.npy", "b.npy", "-o", "c.raw", "--decimals", 2, "--check", "a.npy")
    assert Path("c.raw").read_text() == "1 2\n1.23 -20.00\n"
    cli("matmul", "a.npy", "b.npy", "-o", "c.npy", "--decimals", 1)
    np.testing.assert_array_equal(np.load("c.npy"), np.float32([[1.2, -20]]))


@pytest.mark.parametrize("number", range(10))
def test_the_ten_cases_pass_and_a_small_mistake_fails(cli, cases, number):
    a, b, expected = (cases / str(number) / f"{name}.raw" for name in ["input0", "input1", "output"])
    assert verdict(cli, a, b, "-o", "c.raw", "--check", expected).startswith("PASS")
    wanted = load_raw(expected).astype(float)
    np.testing.assert_allclose(load_raw("c.raw"), wanted, atol=2e-3, rtol=0)
    row, column = np.unravel_index(wanted.argmax(), wanted.shape)
    wanted[row, column] += 0.05
    save_raw("wrong.raw", wanted, "%.6g")
    line = verdict(cli, a, b, "--check", "wrong.raw")
    assert line.startswith("FAIL: 1 of ")
    assert f"row {row + 1}, column {column + 1} " in line


@pytest.mark.parametrize("style", ["%.0f", "%.1f", "%.4f", "%g", "%.3g", "%.2e", "%.18e"])
@pytest.mark.parametrize("scale", [30, 1e6])
def test_an_expected_file_may_be_printed_in_any_style(cli, style, scale):
    a, b = scale * normal(20, 9), normal(9, 30)
    save(a=a, b=b)
    wanted = a.astype(float) @ b
    save_raw("e.raw", wanted, style)
    assert verdict(cli, "a.npy", "b.npy", "--check", "e.raw").startswith("PASS")
    wanted.flat[np.abs(wanted).argmax()] *= 1.02
    save_raw("e.raw", wanted, style)
    assert verdict(cli, "a.npy", "b.npy", "--check", "e.raw").startswith("FAIL: 1 of 600")


def test_a_failure_is_reported_in_json(cli):
    save(a=[[1, 2], [3, 4]], e=[[7, 10], [np.nan, 22]])
    result = cli.run("matmul", "a.npy", "a.npy", "--check", "e.npy", "--json", "--device", "cpu")
    report = json.loads(result.stdout)
    assert (result.returncode, report["shape"], report["device"]) == (1, [2, 2], "cpu")
    wanted = {
        "passed": False,
        "wrong_values": 1,
        "row": 2,
        "column": 1,
        "result": 15,
        "expected": "nan",
        "largest_error": "inf",
    }
    assert wanted.items() <= report["check"].items()


def test_a_wrong_shape_fails_before_the_work(cli):
    save(a=np.ones((2, 3)), b=np.ones((3, 4)), e=np.full((4, 2), 3))
    line = verdict(cli, "a.npy", "b.npy", "-o", "c.npy", "--check", "e.npy")
    assert line == "FAIL: the product is 2 x 4, but e.npy is 4 x 2\n"
    assert not Path("c.npy").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.npy a.npy", "a.npy (2 x 3) has 3 columns, but a.npy (2 x 3) has 2 rows"),
        ("two.npy five.npy", "holds 2 matrices, but five.npy (5 x 3 x 3) holds 5"),
        ("two.npy b.npy", "a .raw file holds one matrix"),
        ("deep.npy b.npy", "4 dimensions"),
        ("scalar.npy b.npy", "single number"),
        ("huge.npy b.npy", "huge.npy holds 1e+300, which is too large for float32"),
        ("complex.npy b.npy", "real numbers"),
        ("cut.npy b.npy", "holds 5 of the 6 numbers"),
        ("long.npy b.npy", "holds 8 numbers, but its header gives 6"),
        ("tall.raw wide.raw", "GB of memory"),
        ("a.npy b.npy --check absent.raw", "cannot read absent.raw"),
        ("a.npy b.npy --check c.raw", "would replace c.raw"),
        ("a.npy b.npy --beta 2", "--add"),
        ("a.npy b.npy --add b.npy", "b.npy is 3 x 3, but the product is 2 x 3"),
        ("a.npy b.npy --alpha nan", "finite"),
        ("a.npy b.npy --decimals -1", "from 0 to"),
        ("a.npy b.npy --precision half", "float32, tf32, bfloat16"),
        ("a.npy b.npy -o c.xlsx", ".npy or .raw"),
        ("a.npy b.npy -o - --json", "standard output"),
        ("- -", "standard input"),
    ],
)
def test_bad_input_is_refused_and_the_output_is_kept(cli, arguments, cause):
    a = normal(2, 3)
    save(a=a, b=normal(3, 3), two=normal(2, 3, 3), five=normal(5, 3, 3), deep=normal(1, 1, 3, 3))
    save(scalar=2.0, huge=[1, 1e300, 1], complex=1j * a)
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    Path("long.npy").write_bytes(Path("a.npy").read_bytes() + bytes(8))
    Path("tall.raw").write_text("100000000000 0")
    Path("wide.raw").write_text("0 100000000000")
    Path("c.raw").write_text("old")
    assert cause in cli.refusal("matmul", "-o", "c.raw", *arguments.split())
    assert Path("c.raw").read_text() == "old"


def test_a_pipe_with_two_arrays_is_refused(cli):
    save(a=normal(3, 3))
    command = cli.command("matmul", "-", "a.npy", "-o", "-")
    run = subprocess.run(command, input=2 * Path("a.npy").read_bytes(), capture_output=True)
    assert (run.returncode, run.stdout) == (1, b"")
    assert b"holds 50 numbers, but its header gives 9" in run.stderr


def test_a_product_needs_somewhere_to_go(cli):
    assert "-o FILE" in cli.refusal("matmul", "a.npy", "b.npy")


def test_the_slurm_example_checks_its_own_case(cli):
    a, b = normal(4, 5), normal(5, 6)
    for task, wanted in enumerate([a @ b, a @ b + 1]):
        folder = Path("my cases", str(task))
        folder.mkdir(parents=True)
        for name, matrix in {"input0": a, "input1": b, "output": wanted}.items():
            save_raw(folder / f"{name}.raw", matrix)
        environment = os.environ | {"INDWELL": str(cli.path), "SLURM_ARRAY_TASK_ID": str(task)}
        run = subprocess.run(["bash", SLURM_EXAMPLE, "my cases"], env=environment, capture_output=True)
        assert (run.returncode, run.stdout[:4]) == [(0, b"PASS"), (1, b"FAIL")][task]
        np.testing.assert_allclose(load_raw(f"results/{task}.raw"), a @ b, atol=1e-5)
