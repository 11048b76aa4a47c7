import io
import json
import os
import pty
import signal
import struct
import subprocess
import sys
import zlib
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

UNEVEN = [0.31, 0.05, 0.17, 0.08, 0.14, 0.11, 0.13]
COEFFICIENTS = ["--coefficients", ",".join(map(str, UNEVEN))]
HEAT = [0.4] + [0.1] * 6


def reference(grid, c, steps=1, boundaries=("fixed",) * 3, source=0.0):
    grid = grid.astype(np.float64)
    for _ in range(steps):
        new = c[0] * grid + source
        for axis, kind in enumerate(boundaries):
            places = np.arange(grid.shape[axis])
            mode = "wrap" if kind == "periodic" else "clip"
            new += c[1 + 2 * axis] * grid.take(places - 1, axis, mode=mode)
            new += c[2 + 2 * axis] * grid.take(places + 1, axis, mode=mode)
        for holding in ("fixed", "zero"):
            for axis in (axis for axis, kind in enumerate(boundaries) if kind == holding):
                faces = (slice(None),) * axis + ([0, -1],)
                new[faces] = grid[faces] if holding == "fixed" else 0
        grid = new
    return grid


@pytest.fixture
def grid(cli):
    """Also saved as in.npy."""
    values = np.random.default_rng(0).uniform(-1, 1, (7, 10, 13)).astype(np.float32)
    np.save("in", values)
    return values


def step(cli, *arguments):
    cli("stencil", "in.npy", "-o", "out.npy", *arguments)
    return np.load("out.npy")


def files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def pixels_of(path):
    """Decodes an RGB PNG."""
    data, at, packed = Path(path).read_bytes(), 8, b""
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    width, height, depth, colour = struct.unpack(">IIBB", data[16:26])
    assert (depth, colour) == (8, 2)
    while at < len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        packed += data[at + 8 : at + 8 + length] * (kind == b"IDAT")
        at += length + 12
    lines = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(height, -1).astype(int)
    image = np.zeros((height + 1, 3 * width + 3), int)
    for y, x in np.ndindex(height, 3 * width):
        left, up, corner = image[y + 1, x], image[y, x + 3], image[y, x]
        paeth = min((left, up, corner), key=lambda value: abs(left + up - corner - value))
        image[y + 1, x + 3] = (lines[y, x + 1] + [0, left, up, (left + up) // 2, paeth][lines[y, 0]]) % 256
    return image[1:, 3:].reshape(height, width, 3)


def test_the_default_is_the_laplacian_once(cli, grid, device):
    expected = reference(grid, [-6] + [1] * 6, boundaries=["zero"] * 3)
    np.testing.assert_allclose(step(cli, "--device", device), expected, atol=5e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("boundary", ["fixed", "zero", "periodic", "insulated", "periodic,fixed,insulated"])
def test_every_cell_agrees_with_float64(cli, grid, device, dtype, boundary):
    source = grid[::-1] / 8
    np.save("in", grid.astype(dtype))
    np.save("source", source)
    options = ["--steps", 9, "--boundary", boundary, "--source", "source.npy", "--device", device]
    result = step(cli, *COEFFICIENTS, *options)
    assert result.dtype == dtype
    expected = reference(grid, UNEVEN, 9, (boundary.split(",") * 3)[:3], source)
    np.testing.assert_allclose(result, expected, rtol=0, atol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [">f4", ">f8", "<f2", ">f2", "i1", ">i2", "<i4", ">u8", "?"])
def test_any_real_type_and_order_gives_the_bits_of_a_plain_file(cli, dtype):
    # Larger than a block of the reader.
    values = (np.random.default_rng(1).uniform(0, 3, (19, 37, 101)) ** 4 // 0.25 / 4).astype(dtype)
    plain = np.float32 if dtype[1:] in ("f2", "f4") else np.float64
    results = []
    for stored in (values.astype(plain), values, np.asfortranarray(values)):
        np.save("in", stored)
        results.append(step(cli, *COEFFICIENTS, "--steps", 3, "--source", "in.npy", "--device", "cpu"))
    assert all(result.dtype == plain and result.tobytes() == results[0].tobytes() for result in results)


def test_every_finite_float16_is_read_exactly(cli):
    values = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(16, 64, 64)
    np.save("in", values)
    assert "infinity" in cli.refusal("stencil", "in.npy", "-o", "out.npy")
    values[~np.isfinite(values)] = 0
    np.save("in", values)
    assert step(cli, "--steps", 0).tobytes() == values.astype(np.float32).tobytes()


def test_a_grid_passes_through_pipes(cli, grid):
    np.save("in", np.asfortranarray(grid))
    command = cli.command("stencil", "-", "-o", "-", "--heat", 0.1)
    result = subprocess.run(command, input=Path("in.npy").read_bytes(), capture_output=True, check=True)
    np.testing.assert_array_equal(np.load(io.BytesIO(result.stdout)), step(cli, "--heat", 0.1))
    cut = subprocess.run(command, input=Path("in.npy").read_bytes()[:-1], capture_output=True)
    assert (cut.returncode, cut.stdout) == (1, b"")
    assert b"truncated" in cut.stderr


@pytest.mark.parametrize(
    "typed",
    [
        ["--coefficients", "-1/2,1,2,3,4,5,-.25"],
        ["--coefficients=-0.5, +1, 2, 3, 4e0, 5, -1/4"],
        ["--coefficients", "-0.5,", "1,", "2,", "3,", "4,", "5,", "-.25"],
        ["--coefficients", "[-0.5  1 2 3 4 5 -0.25]"],
        ["--coefficients", "(-0.5; 1; 2; 3; 4; 5; -0.25)"],
    ],
)
def test_values_are_taken_as_typed(cli, grid, typed):
    options = ["--steps", "1e1", "--boundary", "Zero,", "PERIODIC,", "fixed"]
    report = json.loads(cli("stencil", *typed, *options, "in.npy", "-o", "OUT.NPY", "--json"))
    assert report["coefficients"] == [-0.5, 1, 2, 3, 4, 5, -0.25]
    assert report["boundaries"] == ["zero", "periodic", "fixed"]
    assert (report["steps"], report["shape"], report["converged"]) == (10, [7, 10, 13], None)


def test_until_stops_at_the_tolerance_or_says_that_it_did_not(cli, grid, device):
    arguments = ["stencil", "in.npy", "-o", "out.npy", "--heat", 0.1, "--until", 1e-3, "--device", device]
    report = json.loads(cli(*arguments, "--json"))
    steps = report["steps"]
    before, last, result = (reference(grid, HEAT, count) for count in (steps - 2, steps - 1, steps))
    assert report["converged"]
    assert abs(last - before).max() > 1e-3 >= report["change"]
    assert report["change"] == pytest.approx(abs(result - last).max(), rel=1e-3)

    short = cli.run(*arguments, "--steps", steps - 1, "--json")
    assert short.returncode == 3
    assert "not converged" in short.stderr
    assert json.loads(short.stdout)["converged"] is False
    np.testing.assert_allclose(np.load("out.npy"), last, atol=1e-6)


def test_snapshots_are_the_runs_that_end_there(cli, grid, device):
    options = ["--heat", "1/6", "--device", device]
    cli("stencil", "in.npy", "-o", "run.npy", *options, "--steps", 11, "--snapshot-every", 5)
    assert sorted(files()) == ["in.npy", "run.npy", "run_000005.npy", "run_000010.npy"]
    for name, steps in (("run_000005.npy", 5), ("run_000010.npy", 10), ("run.npy", 11)):
        np.testing.assert_array_equal(np.load(name), step(cli, *options, "--steps", steps))


def test_the_output_may_be_the_input(cli, grid):
    expected = step(cli, "--heat", 0.1)
    cli("stencil", "in.npy", "-o", "in.npy", "--heat", 0.1)
    np.testing.assert_array_equal(np.load("in.npy"), expected)


@pytest.mark.parametrize(("dtype", "name"), [("f4", "float"), ("f8", "double")])
def test_vtk_files_hold_the_grid_with_axis_2_as_x(cli, grid, dtype, name):
    values = grid.astype(dtype)
    np.save("in", values)
    for output in ("out.VTI", "out.vtk"):
        cli("stencil", "in.npy", "-o", output, "--steps", 0)
    head, rest = Path("out.VTI").read_bytes().split(b"\n_", 1)
    (length,) = struct.unpack_from("<Q", rest)
    assert rest[8 : 8 + length] == values.tobytes()
    document = ElementTree.fromstring(head + rest[8 + length :])
    assert document.find("ImageData").get("WholeExtent") == "0 12 0 9 0 6"
    assert document.find(".//DataArray").get("type") == f"Float{8 * values.itemsize}"
    head, rest = Path("out.vtk").read_bytes().split(b"LOOKUP_TABLE default\n")
    assert {"DIMENSIONS 13 10 7", f"SCALARS value {name} 1"} <= set(head.decode().splitlines())
    assert rest == values.astype(">" + dtype).tobytes() + b"\n"


def test_a_collection_lists_the_snapshots_by_their_own_names(cli, grid):
    Path("runs").mkdir()
    name = "a<b>&\"c' é"
    cli("stencil", "in.npy", "-o", f"runs/{name}.vti", "--heat", 0.1, "--steps", 5, "--snapshot-every", 2)
    listed = {
        entry.get("timestep"): entry.get("file")
        for entry in ElementTree.parse(f"runs/{name}.pvd").iter("DataSet")
    }
    assert listed == {"2": f"{name}_000002.vti", "4": f"{name}_000004.vti", "5": f"{name}.vti"}
    assert all(Path("runs", file).exists() for file in listed.values())


@pytest.mark.parametrize(
    ("chosen", "axis", "index"), [(None, 0, 3), ("1", 1, 5), ("2:0", 2, 0), ("Y:-1", 1, 9)]
)
def test_a_picture_is_lighter_where_the_slice_is_higher(cli, grid, chosen, axis, index):
    options = ["--steps", 0, *(["--slice", chosen] if chosen else [])]
    report = json.loads(cli("stencil", "in.npy", "--png", "a.png", *options, "--json"))["picture"]
    values = grid.take(index, axis)
    assert [report[key] for key in ("axis", "index", "min", "max")] == [
        axis,
        index,
        values.min(),
        values.max(),
    ]
    pixels = pixels_of("a.png")
    assert pixels.shape[:2] == values.shape
    lightness = np.cbrt((pixels / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722])
    assert np.corrcoef(lightness.ravel(), values.ravel())[0, 1] > 0.998
    assert f"to {values.max():.6g}" in cli("stencil", "in.npy", "-o", "b.png", *options)
    assert Path("b.png").read_bytes() == Path("a.png").read_bytes()


@pytest.mark.parametrize(("row", "colours"), [([7, 7, 7], 1), ([-1.7e308, 0, 1.7e308], 3)])
def test_a_picture_takes_any_range(cli, row, colours):
    np.save("in", np.broadcast_to(np.array(row, float), (3, 3, 3)))
    cli("stencil", "in.npy", "-o", "out.png", "--steps", 0)
    assert len(np.unique(pixels_of("out.png")[0], axis=0)) == colours


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("flat.npy -o out.npy", "2 dimensions (4 x 5), and a grid has 3"),
        ("thin.npy -o out.npy", "at least 3 cells"),
        ("complex.npy -o out.npy", "complex"),
        ("cut.npy -o out.npy", "truncated"),
        ("both.npz -o out.npy", ".npz"),
        ("nan.npy -o out.npy", "NaN"),
        ("in.npy -o out.npy --source nan.npy", "the grid's shape"),
        ("in.npy -o out.npy --heat 0.2", "1/6"),
        ("in.npy -o out.npy --heat 1/0", "a number such as"),
        ("in.npy -o out.npy --heat 0.1 --coefficients 1,0,0,0,0,0,0", "one of them"),
        ("in.npy -o out.npy --coefficients 1,2,3", "seven finite numbers"),
        ("in.npy -o out.npy --steps 2.5", "a whole number"),
        ("in.npy -o out.npy --until -1", "from 0 up"),
        ("in.npy -o out.npy --boundary open", "fixed, zero, periodic, insulated"),
        ("in.npy -o out.npy --boundary zero,zero", "or three"),
        ("in.npy -o out.npy --steps 500 --png out.png", "overflowed"),
        ("in.npy -o out.npy --slice 1", "--png"),
        ("in.npy -o out.png --slice 0:7", "from 0 to 6"),
        ("in.npy", "nowhere"),
        ("in.npy -o - --json", "standard output"),
        ("in.npy -o - --snapshot-every 1", "snapshots take their name"),
        ("absent.npy -o out.csv", ".npy, .vti, .vtk or .png"),
        ("absent.npy -o absent/out.npy", "cannot write"),
        ("absent.npy -o out.npy --png absent/out.png", "cannot write"),
        ("in.npy -o out.npy --source out.npy", "would replace"),
        ("in.npy -o out.npy --png in.npy", "would replace"),
        ("out_000004.npy -o out.npy --steps 4 --snapshot-every 2", "would replace"),
        ("in.npy -o out.npy --steps 4 --snapshot-every 2 --source out_000004.npy", "would replace"),
    ],
)
def test_a_refusal_names_the_cause_and_changes_nothing(cli, grid, arguments, cause):
    arrays = {"flat": np.ones((4, 5)), "thin": grid[:2], "complex": grid * 1j, "nan": grid[1:] * np.nan}
    for name, array in {**arrays, "out": grid, "out_000004": grid}.items():
        np.save(name, array)
    np.savez("both", grid, grid)
    Path("cut.npy").write_bytes(Path("in.npy").read_bytes()[:-4])
    before = files()
    assert cause in cli.refusal("stencil", *arguments.split())
    assert files() == before


@pytest.mark.parametrize(
    ("shape", "output", "cause"),
    [((10**5,) * 3, "out.npy", "GB of memory"), ((3, 3, 2 * 10**6), "out.png", "too large for a picture")],
)
def test_a_grid_that_is_too_large_is_refused_by_its_header(cli, shape, output, cause):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    result = cli.run(
        "stencil", "-", "-o", output, input=header.getvalue().decode("latin-1"), encoding="latin-1"
    )
    assert result.returncode == 1
    assert cause in result.stderr


def test_memory_peaks_at_two_grids_and_the_source(cli):
    grid = np.ones((256, 256, 256), np.float32, order="F")
    np.save("in", grid)
    options = ["--source", "in.npy", "--heat", 0.1, "--steps", 2, "--device", "cpu", "--threads", 2]
    # A child's peak starts from its parent's, so the parent must be small.
    peak = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    command = [sys.executable, "-c", peak, *cli.command("stencil", "in.npy", "-o", os.devnull, *options)]
    assert 3 < 1024 * int(subprocess.check_output(command).split()[-1]) / grid.nbytes < 3.5


def test_a_terminal_gets_a_bar_and_ctrl_c_changes_nothing(cli, grid):
    Path("out.npy").write_text("precious")
    before = files()
    ours, theirs = pty.openpty()
    command = cli.command("stencil", "in.npy", "-o", "out.npy", "--heat", 0.1, "--steps", "1e14")
    with subprocess.Popen(command, stderr=theirs) as process, os.fdopen(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"/100000000000000" not in shown:
            shown += terminal.read(100)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=30) == -signal.SIGINT
    assert b"Stepping [" in shown
    assert files() == before
