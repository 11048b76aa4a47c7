import json
import re
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

WORDS = [" ", "=1+1", "@SUM(A1)", '-2+"3",', "\n=x", "a;b"]
OPERATIONS = [
    "norm_qkv_rope",
    "attention",
    "output_residual",
    "norm_gate_up_swiglu",
    "down_residual",
    "norm_classifier",
    "sampling",
    "waiting",
]
WEIGHTS = 8 * (4 * 8 + 3 * 16 + 259 + len(WORDS))


def write_babbler(context=100):
    """Writes model.bin and tokenizer.bin, which say the `WORDS` at random, whatever the prompt."""
    pieces = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *WORDS]
    entries = (struct.pack("<fI", 0, len(piece)) + piece.encode() for piece in pieces)
    Path("tokenizer.bin").write_bytes(struct.pack("<I", 8) + b"".join(entries))
    # The layer is all zeros, so the classifier sees the embedding's ones.
    classifier = np.zeros((len(pieces), 8))
    classifier[-len(WORDS) :] = 5
    layer = np.zeros(8 * (2 + 4 * 8 + 3 * 16))
    parts = [np.ones_like(classifier), layer, np.ones(8), np.zeros(8 * context), classifier]
    header = struct.pack("<7i", 8, 16, 1, 1, 1, -len(pieces), context)
    Path("model.bin").write_bytes(header + b"".join(part.astype("<f4").tobytes() for part in parts))


@pytest.fixture
def babble(cli):
    write_babbler()
    return lambda *options: json.loads(cli("generate", "model.bin", "--json", *options))


@pytest.mark.parametrize(
    ("name", "options", "prompt"),
    [
        ("greedy_1_empty", "-t 0 -n 200", ""),
        ("greedy_1_empty", "-t -3 -n 200 -m generate", ""),
        ("greedy_1_empty", "--top-k 1 -n 200", ""),
        ("greedy_2_dog", "-t 0 -n 200", "One day, a little dog named Max"),
        ("greedy_6_utf8", "-t 0 -n 200", "Zoë went to the café 🙂 and"),
        ("sampled_1_topp", "-s 133742", ""),
        ("sampled_1_topp", "-t +1.0 -p 7 -s 133742 -n 256", ""),
    ],
)
def test_the_text_is_llama2_cs(cli, shared_data, device, name, options, prompt):
    folder = shared_data / "llama"
    files = [folder / "stories260K.bin", "-z", folder / "tok512.bin"]
    result = cli.run("generate", *files, "--device", device, "-i", prompt, *options.split())
    expected = (folder / f"expected/{name}.txt").read_text()
    # llama2.c's echo drops the characters that have no token of their own.
    assert result.stdout == expected.replace("Zo went to the café  and", prompt)
    assert f"device: {device}" in result.stderr
    assert re.fullmatch(r"achieved tok/s: \d+\.\d+", result.stderr.splitlines()[-1])


@pytest.mark.parametrize(("steps", "count"), [(10, 6), (5, 1), (4, 0), (0, 96), (-1, 96), (10**12, 96)])
def test_steps_count_the_prompt_and_end_at_the_context(babble, steps, count):
    report = babble("-i", "-xy", "-n", steps)
    assert len(report["prompt_tokens"]) == 5
    assert len(report["tokens"]) == count
    assert report["completion"] == "".join(WORDS[token - 259] for token in report["tokens"])
    assert report["text"] == "-xy" + report["completion"]
    assert (report["device"], report["ended_by"]) == ("cpu", "length")


@pytest.mark.parametrize("prompt", ["{}", "[a,b]", "--json", "  é\n\t"])
def test_the_prompt_is_taken_as_typed(babble, prompt):
    report = babble("-i", prompt)
    assert report["text"] == prompt + report["completion"]


def test_too_few_steps_cut_the_prompt_and_say_so(cli, babble):
    result = cli.run("generate", "model.bin", "-i", "xyz", "-n", 3)
    assert (result.returncode, result.stdout) == (0, "xy\n")
    assert "-n counts the prompt's 5 tokens" in result.stderr


def test_the_reported_seed_repeats_the_text(cli, babble):
    first = cli.run("generate", "model.bin")
    seed = re.search(r"seed: (\d+)", first.stderr)[1]
    assert babble("-s", seed)["text"] + "\n" == first.stdout
    assert babble("-s", 0)["text"] + "\n" != first.stdout
    assert babble("-s", -5)["tokens"] == babble("-s", 2**64 - 5)["tokens"]


def test_weights_are_converted(babble):
    for given, name in [("BF16", "bfloat16"), ("f16", "float16"), ("int8", "int8"), ("float32", "float32")]:
        assert babble("--weights", given, "-n", 3)["weights"] == name


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-t nan", "takes a number"),
        ("-n many", "a whole number"),
        ("-s 1.5", "a whole number"),
        ("--top-k -1", "from 0 up"),
        ("--weights int4", "f16, bf16, int8"),
        ("-m chat", "one of generate"),
        ("-z absent.bin", "absent.bin"),
        ("-n 5 -i " + "x" * 99, "context holds 100"),
        ("--profile -n 2 -i xyz", "leaves none to generate"),
        ("--profile -r model.bin", "cannot make the folder"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(cli, babble, options, cause):
    assert cause in cli.refusal("generate", "model.bin", *options.split())
    assert sorted(path.name for path in Path().iterdir()) == ["model.bin", "tokenizer.bin"]


def test_bad_files_print_no_text(cli, babble):
    Path("model.bin").write_bytes(Path("model.bin").read_bytes()[:-4] + struct.pack("<f", np.nan))
    assert "NaN" in cli.refusal("generate", "model.bin", "-i", "xyz")
    Path("tokenizer.bin").unlink()
    assert "name one with -z" in cli.refusal("generate", "model.bin")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGPIPE])
def test_text_streams_until_it_is_stopped(cli, device, ending):
    write_babbler(context=500_000)
    Path("llama_profile.csv").write_text("precious")
    command = cli.command("generate", "model.bin", "-n", 0, "--device", device, "--profile", "-r", ".")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert len(process.stdout.read(10)) == 10
        process.send_signal(ending) if ending == signal.SIGINT else process.stdout.close()
        assert process.wait(timeout=30) == -ending
    assert sorted(path.name for path in Path().iterdir()) == [
        "llama_profile.csv",
        "model.bin",
        "tokenizer.bin",
    ]
    assert Path("llama_profile.csv").read_text() == "precious"


def test_the_profile_leaves_the_text_alone_and_ends_with_the_chart(cli, babble, device):
    options = ["-s", 1, "-i", "x", "--device", device]
    result = cli.run("generate", "model.bin", *options, "--profile")
    assert result.stdout == babble(*options)["text"] + "\n"
    positions = re.findall(r"^position +(\d+):", result.stderr, re.MULTILINE)
    assert list(map(int, positions)) == [16, 24, 32, 40, 48, 56, 64, 96]
    for words in ["first token", "Decode rate", "after warm-up", "bandwidth limit", "GOPS", "RoPE", "SwiGLU"]:
        assert words in result.stderr
    assert ("Idle power" in result.stderr) != ("Power was not measured" in result.stderr)
    assert result.stderr.splitlines()[-1].startswith("Bottleneck: ")
    assert cli("profile").splitlines()[0] == result.stderr.splitlines()[-10]


def test_the_profiles_figures_follow_from_its_rows(cli, babble, device):
    report = babble("-i", "x", "--device", device, "--profile", "-r", "new/folder")
    profile, rows = report["profile"], pd.read_csv("new/folder/llama_profile.csv")
    assert len(Path(profile["csv"]).read_text().splitlines()) == 1 + 98
    assert list(rows["token"]) == report["tokens"]
    assert list(rows["position"]) == list(range(3, 101))
    assert set(rows["text"]) == {" ", "'=1+1", "'@SUM(A1)", '\'-2+"3",', "\\n=x", "a;b"}

    parts = rows[[f"{name}_us" for name in OPERATIONS]]
    assert list(parts.sum(axis=1)) == pytest.approx(list(rows["device_us"]), abs=0.05)
    assert list(rows["warm_up"]) == [1] * 8 + [0] * 90
    assert profile["us_per_token"] == pytest.approx(rows["device_us"][8:].mean(), abs=0.01)
    assert profile["first_token_ms"] == pytest.approx(rows["wall_us"][0] / 1e3, abs=1e-4)
    assert 1e6 / profile["tokens_per_second"] == pytest.approx(rows["wall_us"][1:].mean(), abs=0.01)
    read = 4 * (WEIGHTS + 2 * 8 * rows["position"][8:].mean())
    assert 1e3 * profile["gb_per_second"] * profile["us_per_token"] == pytest.approx(read)
    assert 1 < profile["limit_gb_per_second"] < 20_000
    shares = 100 * rows["gb_per_second"] / profile["limit_gb_per_second"]
    assert list(rows["percent_of_limit"]) == pytest.approx(list(shares), abs=0.6)
    assert 1e9 * profile["gops"] == pytest.approx(2 * WEIGHTS * profile["sustained_tokens_per_second"])
    again = json.loads(cli("profile", "new/folder", "--json"))
    assert again["operations_us"] == pytest.approx(profile["operations_us"], abs=0.01)

    if profile["power_problem"]:
        assert profile["total_watts"] is profile["gops_per_total_watt"] is None
    else:
        assert profile["delta_watts"] == pytest.approx(profile["total_watts"] - profile["idle_watts"])
        assert profile["gops_per_total_watt"] * profile["total_watts"] == pytest.approx(profile["gops"])
        watts = profile["total_joules_per_token"] * profile["sustained_tokens_per_second"]
        assert 1 < watts == pytest.approx(profile["total_watts"])


@pytest.mark.parametrize(
    ("times", "percent", "verdict"),
    [
        (
            [2.5, 9, 2, 3, 2, 1, 0.25, 0.25],
            90,
            "matrix products, at 52% of a token's time, led by the gate, up",
        ),
        ([1.5, 12, 1, 1, 1, 1, 0.5, 2], 90, "attention, at 60%"),
        ([1.5, 2, 1, 1, 1, 1, 0.5, 12], 40, "waiting for other blocks or threads, at 60%"),
        ([1.5, 2, 1, 1, 1, 1, 0.5, 12], None, "waiting for other blocks or threads, at 60%"),
        ([1.5, 2, 1, 1, 1, 1, 0.5, 12], 86, "memory bandwidth, at 86% of its limit"),
    ],
)
def test_a_profile_is_charted_after_a_spreadsheet_has_saved_it(cli, times, percent, verdict):
    rows = pd.DataFrame([[1, *[900] * 8], [0, *times], [0, *times]])
    rows.columns = ["warm_up", *(f"{name}_us" for name in OPERATIONS)]
    rows["percent_of_limit"] = percent
    rows.to_csv("plain.csv", index=False)
    saved = rows.rename(columns=str.upper).iloc[::-1, ::-1].to_csv(sep=";", decimal=",", index=False)
    Path("saved.csv").write_text("My profile\n\n" + saved, encoding="utf-8-sig", newline="\r\n")
    assert f"Bottleneck: {verdict}" in cli("profile", "plain.csv")
    assert cli("profile", "saved.csv") == cli("profile", "plain.csv")

    rows.drop(columns="waiting_us").to_csv("narrow.csv", index=False)
    assert "no column 'waiting_us'" in cli.refusal("profile", "narrow.csv")
    rows.replace(900, np.nan).to_csv("gaps.csv", index=False)
    assert "row 1 of gaps.csv" in cli.refusal("profile", "gaps.csv")
