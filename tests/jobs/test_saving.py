"""Saved files: exact on return, stable over versions, and refused when they are not whole."""

import dataclasses
import datetime
import hashlib
import io
import json
import os
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastols
from fastols import Accumulator, FileError, ols
from fastols.levels import Levels
from fastols.state.groups import Groups
from fastols.state.state import State
from fastols.state.table import Table

FIXTURES = Path(__file__).parent / "fixtures"


def panel(rows=240):
    rng = np.random.default_rng(1)
    data = {name: rng.normal(size=rows) for name in ("x", "z", "y", "v")}
    data["x"][::17] = np.nan
    data["z"] = data["z"].astype(np.float32)
    data["w"] = rng.integers(1, 4, rows)
    data["g"] = pd.Categorical(rng.choice(["lo", "mid", "hi"], rows), ["lo", "mid", "hi"], True)
    data["firm"], data["year"] = rng.integers(0, 20, rows), rng.integers(2020, 2024, rows)
    return pd.DataFrame(data)


DATA = panel()
X, Y = DATA[["z", "v"]].to_numpy(float), DATA["y"].to_numpy()
WIDE = np.random.default_rng(2).normal(size=(2000, 421))

MAKERS = {
    "empty": lambda: Accumulator("y ~ x", by="g", csv={"na_values": ["-"], "delimiter": ";"}),
    "empty arrays": lambda: Accumulator(intercept=False, weight_type="frequency", missing="drop"),
    "array state": lambda: Accumulator().update(X, np.c_[Y, -Y], DATA["w"], by=DATA["year"]),
    "factor state": lambda: Accumulator("y ~ x * g + z + C(year, ref=2021)").update(DATA),
    "group state": lambda: Accumulator("y ~ x + g", by=["year", "w"]).update(DATA),
    "pooled state": lambda: Accumulator("y ~ x + g", by="year").update(DATA).pooled([2020, 2022]),
    "absorbed state": lambda: Accumulator("y ~ x | firm + year", weights="w").update(DATA),
    "plain": lambda: fastols.fit(X, Y),
    "wide": lambda: fastols.fit(WIDE[:, 1:], WIDE[:, 0]),
    "minnorm": lambda: fastols.fit(np.c_[X, X[:, 0]], np.c_[Y, -Y], intercept=False),
    "robust": lambda: ols("y ~ x + g", DATA, cov_type="HC3", weights="w"),
    "clustered": lambda: ols("y + v ~ x + g", DATA, cluster=["firm", "year"]),
    "absorbed": lambda: ols("y ~ x + g | firm + year", DATA, cluster="firm"),
    "ridge": lambda: ols("y ~ x + g", DATA, ridge=2.0, standardize=True),
    "subset": lambda: Accumulator("y ~ x + z + g").update(DATA).solve(terms=["z", "g"]),
    "array subset": lambda: Accumulator().update(X, Y).solve(terms=["x1"]),
    "iterative": lambda: fastols.fit(X, Y, solver="iterative"),
    "groups": lambda: ols("y ~ x + g", DATA, by=["year", "w"]),
    "an empty group": lambda: ols("y ~ x", DATA.assign(k=DATA["x"].isna()), by="k"),
    "robust groups": lambda: ols("y ~ x", DATA, by="g", cluster="firm"),
    "ridge groups": lambda: ols("y ~ x", DATA, by="g", ridge=1.0),
    "one group": lambda: ols("y ~ x", DATA, by="g", cov_type="HC1")["mid"],
}


def make(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fastols.FastOLSWarning)
        return MAKERS[name]()


def contents(value):
    """Every field of an object, however it is laid out, so that a new one cannot go unsaved."""
    if isinstance(value, np.ndarray):
        exact = value.dtype.kind in "fMm"
        return value.shape, (value.dtype.str, value.tobytes()) if exact else value.tolist()
    if isinstance(value, Table):
        return contents(value.arrays())
    if isinstance(value, Levels):
        return value.name, value.dtype.str, contents(value.labels)
    if isinstance(value, Groups):
        return contents((value.levels, value.codes))
    if dataclasses.is_dataclass(value):
        fields = dataclasses.fields(State if isinstance(value, State) else value)
        return {field.name: contents(getattr(value, field.name)) for field in fields}
    if isinstance(value, dict):
        unsaved = "_lock", "_ledger_lock", "_backlog", "skipped"
        return {key: contents(item) for key, item in value.items() if key not in unsaved}
    if isinstance(value, list | tuple):
        return [contents(item) for item in value]
    return contents(vars(value)) if hasattr(value, "__dict__") else value


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rezip(path, files, *, sign=False):
    if sign:
        lines = (f"{hashlib.sha256(data).hexdigest()}  {name}\n" for name, data in files.items())
        files = files | {"SHA256SUMS": "".join(lines)}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_STORED if sign else zipfile.ZIP_DEFLATED) as out:
        for name in sorted(files):
            out.writestr(name, files[name])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.fastols"


@pytest.mark.parametrize("name", MAKERS)
def test_every_bit_returns(name, path):
    original = make(name)
    original.save(path)
    loaded, first = fastols.load(path), path.read_bytes()
    assert type(loaded) is type(original)
    assert contents(loaded) == contents(original)
    if not isinstance(loaded, Accumulator):
        assert loaded.to_dict() == original.to_dict()
    loaded.save(path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("formula", ["y ~ x * g + z", "y ~ x | firm + year"])
def test_resuming_gives_the_bits_of_carrying_on(formula, path):
    acc = Accumulator(formula).update(DATA[:30])
    acc.save(path)
    resumed, expected = (a.update(DATA[30:]).solve() for a in (fastols.load(path), acc))
    assert resumed.to_dict() == expected.to_dict()
    resumed.save(path)
    np.testing.assert_array_equal(
        *(f.residuals(DATA[1:17]) for f in (fastols.load(path), expected))
    )


@pytest.mark.parametrize(
    "labels",
    [
        pa.array(["a\0", "a", "", 'é\n"😀', "007"]),
        pa.array([2**63 - 1, -(2**63), 2**53 + 1, 0]),
        pa.array([0.1, np.inf, 5e-324, -1.0]),
        pa.array([True, False]),
        pa.array([datetime.date(2024, 2, 29), datetime.date(1, 1, 1)]),
        pa.array([2, 1], pa.timestamp("ns")),
        pa.array([2, 1], pa.timestamp("us")),
        pa.array([2, 1], pa.duration("s")),
    ],
    ids=lambda labels: str(labels.type),
)
def test_labels_of_every_type(labels, path, rng):
    codes = pa.array(np.arange(40) % len(labels))
    data = pa.table(
        {"y": rng.normal(size=40), "g": pa.DictionaryArray.from_arrays(codes, labels, ordered=True)}
    )
    for acc in Accumulator("y ~ C(g)"), Accumulator("y ~ 1", by="g"):
        for original in acc.update(data), acc.solve():
            original.save(path)
            assert contents(fastols.load(path)) == contents(original)


def test_options_of_this_machine_are_not_saved(path):
    Accumulator("y ~ x", threads=1, filesystem=object(), csv={"na_values": {-999}}).save(path)
    loaded = fastols.load(path)
    assert (loaded.threads, loaded.filesystem, loaded.csv) == (None, None, {"na_values": [-999]})


def test_loading_imports_no_table_library(python, tmp_path):
    make("factor state").save(tmp_path / "a")
    make("absorbed").save(tmp_path / "b")
    script = """
        import sys, fastols
        fastols.load("a").solve().summary(), fastols.load("b").summary()
        print([name for name in ("pyarrow", "formulaic", "pandas") if name in sys.modules])
    """
    assert python(script) == "[]\n"


@pytest.mark.parametrize("name", ["state", "fit", "groups"])
def test_version_1_opens(name):
    """These files are never made again. The numbers beside them are from statsmodels."""
    expected = json.loads((FIXTURES / "v1.json").read_text())[name]
    saved = fastols.load(FIXTURES / f"v1-{name}.fastols")
    result = saved.solve() if name == "state" else saved
    assert result.names == expected["names"]
    np.testing.assert_allclose(result.params, expected["params"], rtol=1e-10)
    np.testing.assert_allclose(result.bse, expected["bse"], rtol=1e-10)


def test_version_1_knows_its_file():
    acc = fastols.load(FIXTURES / "v1-state.fastols")
    before = acc.nobs
    assert (acc.update(FIXTURES / "v1.parquet").skipped, acc.nobs) == (1, before)
    assert acc.drop("north").update(FIXTURES / "v1.parquet").nobs == before


def test_no_cut_or_flipped_byte_goes_unnoticed(path):
    original = Accumulator().update(X, Y)
    original.save(path)
    whole = path.read_bytes()
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        with pytest.raises(FileError, match="cut short" if size > 50 else "saved.fastols"):
            fastols.load(path)
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            loaded = fastols.load(path)
        except (FileError, fastols.LimitError):
            continue
        assert contents(loaded) == contents(original)  # a date in the zip, say


def test_zipping_again_hides_no_change(path):
    original = make("factor state")
    original.save(path)
    files = members(path)
    rezip(path, files)
    assert contents(fastols.load(path)) == contents(original)
    for name, data in files.items():
        altered = data.replace(b"mid", b"mad") if name.endswith("json") else data[:-2] + b"@@"
        for changed in files | {name: altered}, {n: files[n] for n in files if n != name}:
            rezip(path, changed)
            with pytest.raises(FileError):
                fastols.load(path)


def test_newer_foreign_and_missing_files(path):
    make("plain").save(path)
    files = members(path)
    document = json.loads(files["fastols.json"]) | {"version": 2}
    rezip(path, {"fastols.json": json.dumps(document)})
    with pytest.raises(FileError, match=r"version 2.*Upgrade"):
        fastols.load(path)
    np.savez(other := path.with_suffix(".npz"), x=X)
    for foreign in other, FIXTURES / "v1.parquet":
        with pytest.raises(FileError, match="not a file that fastols saved"):
            fastols.load(foreign)
    with pytest.raises(FileNotFoundError):
        fastols.load(path.with_suffix(".absent"))
    with pytest.raises(FileError, match="cannot write"):
        make("plain").save(path / "below a file")


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@pytest.mark.parametrize("name", ["group state", "absorbed state", "absorbed", "robust groups"])
def test_right_checksums_do_not_admit_wrong_arrays(name, path):
    make(name).save(path)
    files = members(path)
    for member in (member for member in files if member.endswith(".npy")):
        array = np.load(io.BytesIO(files[member]))
        wrong = [array[None], array.astype(object), array.astype(np.float32)]
        if array.size and array.ndim > 1:
            wrong += [array[..., :-1], np.concatenate([array, array[:1]])]
        if array.dtype == np.int64 and array.ndim == 2 and array.size:
            wrong.append(array - 2**40)
        for value in wrong if array.dtype != np.uint8 else ():
            rezip(path, files | {member: npy(value)}, sign=True)
            with pytest.raises(FileError, match="damaged"):
                fastols.load(path)


def test_a_document_with_any_field_wrong_is_refused_or_usable(path):
    make("group state").save(path)
    files = members(path)
    document = json.loads(files["fastols.json"])

    def places(node):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            if isinstance(node[key], dict | list):
                yield from places(node[key])

    refused = 0
    for node, key in list(places(document)):
        right = node[key]
        for node[key] in None, 10**6, [], {}:
            rezip(path, files | {"fastols.json": json.dumps(document).encode()}, sign=True)
            try:
                assert fastols.load(path).nobs >= 0
            except FileError:
                refused += 1
        node[key] = right
    assert refused > 300


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_kill_leaves_the_old_state_or_the_new(python, tmp_path):
    script = """
        import os, signal, time, numpy as np, fastols, fastols.storage

        rng = np.random.default_rng(0)
        X, y, by = rng.normal(size=(40_000, 5)), rng.normal(size=40_000), np.arange(40_000) // 4
        old = fastols.Accumulator(threads=1).update(X, y, by=by)
        new = old + old
        start = time.monotonic()
        old.save("state")
        span = time.monotonic() - start
        for share in np.linspace(0, 3, 16):
            if not (child := os.fork()):
                signal.alarm(60)
                while True:
                    new.save("state"), old.save("state")
            time.sleep(share * span)
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            print(fastols.load("state").nobs)
    """
    assert set(python(script).split()) <= {"40000", "80000"}
    assert list(tmp_path.glob(".state.*.tmp")), "no kill came during a save"
