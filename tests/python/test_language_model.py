import os
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from indwell import LanguageModel

EXAMPLE = Path(__file__).parents[2] / "examples/python/tell_story.py"


@pytest.fixture
def llama():
    if "INDWELL_TEST_DATA" not in os.environ:
        pytest.skip("INDWELL_TEST_DATA is not set")
    return Path(os.environ["INDWELL_TEST_DATA"]) / "llama"


@pytest.fixture
def stories(llama, device):
    return LanguageModel(llama / "stories260K.bin", llama / "tok512.bin", device=device)


def write_random_model(folder, width=32, layers=2, vocabulary=260, context=64):
    """A legacy checkpoint with heads of 8, and a tokenizer of the bytes and a space beside it."""
    count = (vocabulary + 1 + layers * (2 + 7 * width)) * width + 8 * context
    values = np.random.default_rng(0).standard_normal(count, np.float32) / np.float32(4)
    header = struct.pack("<7i", width, width, layers, width // 8, width // 8, vocabulary, context)
    (folder / "model.bin").write_bytes(header + values.tobytes())
    pieces = [b"<unk>", b"\n<s>\n", b"\n</s>\n", *(b"<0x%02X>" % byte for byte in range(256)), b" "]
    records = (struct.pack("<fI", 0, len(piece)) + piece for piece in pieces)
    (folder / "tokenizer.bin").write_bytes(struct.pack("<I", 6) + b"".join(records))
    return folder / "model.bin"


@pytest.fixture
def model(tmp_path, device):
    return LanguageModel(write_random_model(tmp_path), device=device)


def test_a_trained_model_writes_what_llama2c_does(llama, stories):
    prompt = "One day, a little dog named Max"
    text = stories.generate(prompt, 201 - len(stories.tokenize(prompt)), temperature=0)
    assert prompt + text + "\n" == (llama / "expected/greedy_2_dog.txt").read_text()
    assert "".join(stories.stream(seed=133742)) + "\n" == (llama / "expected/sampled_1_topp.txt").read_text()


def test_greedy_text_follows_the_logits(stories):
    tokens = stories.tokenize("Tom saw")
    for _ in range(10):
        tokens.append(stories.logits(tokens)[-1].argmax())
    assert stories.detokenize(tokens) == "Tom saw" + stories.generate("Tom saw", 10, top_k=1)


def test_a_prompt_is_text_or_ids(model):
    ids = model.tokenize("né")
    assert ids == [1, 259, 113, 198, 172] == [1, *model.tokenize("né", begin=False)]
    logits = model.logits("né")
    assert (type(logits), logits.shape, logits.dtype) == (np.ndarray, (5, 260), np.float32)
    assert logits.flags.writeable
    for same in (ids, tuple(ids), np.array(ids, np.uint16), iter(ids)):
        np.testing.assert_array_equal(model.logits(same), logits)
    assert model.generate(ids, seed=1) == model.generate("né", seed=1)
    assert model.logits([]).shape == (0, 260)


def test_ids_may_be_a_frameworks_array(model, convert):
    np.testing.assert_array_equal(model.logits(convert(np.array([1, 9, 8]))), model.logits([1, 9, 8]))


def test_a_stream_has_a_text_for_each_token(model):
    texts = list(model.stream("a", 50, seed=0, stop=False))
    assert len(texts) == 50
    assert "".join(texts) == model.generate("a", 50, seed=0, stop=False)
    assert len(list(model.stream("a", 10**12, stop=False))) == model.shape["context"] - 2
    assert model.generate(stop=False) != model.generate(stop=False)


def test_a_stream_may_be_closed_or_outlive_its_model(tmp_path, device):
    stream = LanguageModel(write_random_model(tmp_path), device=device).stream(stop=False)
    assert isinstance(next(stream), str)
    stream.close()
    assert list(stream) == []


@pytest.mark.parametrize(
    ("asked", "name"), [(None, "f32"), ("f16", "f16"), ("bfloat16", "bf16"), ("int8", "int8")]
)
def test_weights_are_converted(tmp_path, device, model, asked, name):
    converted = LanguageModel(tmp_path / "model.bin", weights=asked, device=device, threads=1)
    assert (converted.weights, converted.device[:4]) == (name, device)
    assert f"2 layers of width 32, {name}" in repr(converted)
    exact = model.logits("weights")
    error = np.abs(converted.logits("weights") - exact).max() / np.abs(exact).max()
    assert error < 0.03
    assert (error == 0) == (asked is None)


def test_tokens_are_sentencepieces(llama, tmp_path):
    oracle = pytest.importorskip("sentencepiece").SentencePieceProcessor(str(llama / "tokenizer.model"))
    path = write_random_model(tmp_path, width=8, vocabulary=32_000)
    model = LanguageModel(path, llama / "tokenizer.bin", device="cpu")
    random = np.random.default_rng(0)
    texts = [Path(__file__).read_text(), " " * 999, "a" * 50_000, "\0\r\n\t<s> <0x41> 🙂 日本語 e\u0301"]
    texts += [oracle.decode(random.integers(3, 32_000, 30).tolist()) for _ in range(500)]
    for text in texts:
        assert model.tokenize(text) == oracle.encode(text, add_bos=True)
        assert model.detokenize(model.tokenize(text)) == text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": "x" * 63}, "the prompt is too long"),
        ({"prompt": "\ud800"}, "surrogates"),
        ({"prompt": b"bytes"}, "a str, or ids in a list or an array"),
        ({"prompt": None}, "list or an array"),
        ({"prompt": []}, "no tokens"),
        ({"prompt": [1, 260]}, "260 is not a token"),
        ({"prompt": [2**32 + 1]}, "not a token"),
        ({"prompt": [1.5]}, "not a token"),
        ({"prompt": np.ones((1, 2), int)}, "flat"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"temperature": np.nan}, "temperature"),
        ({"top_p": 90}, "top_p"),
        ({"top_k": 0.5}, "top_k"),
        ({"seed": -1}, "seed"),
        ({"stop": "\n"}, "stop"),
    ],
)
def test_bad_arguments_are_refused_at_once(tmp_path, arguments, message):
    model = LanguageModel(write_random_model(tmp_path), device="cpu")
    for call in (model.generate, model.stream):
        with pytest.raises(ValueError, match=message):
            call(**arguments)


def test_bad_files_are_refused(tmp_path):
    path = write_random_model(tmp_path)
    for files in ([tmp_path / "missing"], [path, tmp_path / "missing"]):
        with pytest.raises(FileNotFoundError):
            LanguageModel(*files)
    with pytest.raises(ValueError, match="'weights'"):
        LanguageModel(path, weights="int4")
    (tmp_path / "tokenizer.bin").unlink()
    with pytest.raises(ValueError, match="no tokenizer"):
        LanguageModel(path, device="cpu").stream([1])
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="truncated"):
        LanguageModel(path)


def test_threads_share_a_model(model):
    def story(seed):
        return model.generate(seed=seed, stop=False)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(story, range(16))) == list(map(story, range(16)))


def test_a_forked_child_can_generate(tmp_path, run_python):
    script = f"""
import multiprocessing, indwell
model = indwell.LanguageModel({str(write_random_model(tmp_path, width=256))!r}, device="cpu", threads=2)
def story(seed):
    return model.generate(seed=seed, stop=False)
first = story(1)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(story, [1]) == [first])
"""
    assert run_python("-c", script) == "True\n"


def test_python_exits_cleanly_while_daemon_threads_generate(tmp_path, run_python):
    script = f"""
import threading, time, indwell
model = indwell.LanguageModel({str(write_random_model(tmp_path, context=200_000))!r}, device="cpu")
for call in (model.generate, lambda **options: list(model.stream(**options))):
    threading.Thread(target=call, kwargs=dict(max_tokens=200_000, stop=False), daemon=True).start()
class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.1)
time.sleep(0.02)
at_exit = SlowExit()
"""
    assert run_python("-c", script) == ""


def test_ctrl_c_ends_long_calls(ctrl_c, tmp_path, device):
    model = LanguageModel(write_random_model(tmp_path, context=200_000), device=device)
    before = model.generate(max_tokens=9, seed=1)
    long_prompt = [5] * 199_000
    for call in (
        lambda: model.generate(max_tokens=200_000, stop=False),
        lambda: list(model.stream(max_tokens=200_000, stop=False)),
        lambda: model.generate(long_prompt),
        lambda: model.logits(long_prompt),
    ):
        with ctrl_c():
            call()
    assert model.generate(max_tokens=9, seed=1) == before


def test_example(llama, run_python):
    assert "[' little'," in run_python(EXAMPLE, llama / "stories260K.bin", llama / "tok512.bin")
