"""The `fastols` command."""

import csv
import inspect
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import fastols
from fastols.cli import main

FLATS = Path(__file__).parents[2] / "examples" / "flats.csv"
FORMULA = "price ~ area + age"
COMMAND = [sys.executable, "-m", "fastols"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text("id,age,area\n007,20,85\n")

    def run(*args):
        try:
            status = main(list(map(str, args)))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_table(run):
    assert run("fit", FORMULA, FLATS) == (0, f"{fastols.ols(FORMULA, FLATS).summary()}\n", "")


def test_json_with_several_files_and_options(run):
    options = "--weights age --weight-type frequency --missing raise --threads 1 --progress"
    files = [FLATS, shutil.copy(FLATS, "copy.csv")]
    status, out, err = run("fit", "price ~ area", *files, "--json", *options.split())
    fit = fastols.ols("price ~ area", files, weights="age", weight_type="frequency")
    assert (status, json.loads(out)) == (0, fit.to_dict())
    assert "rows" in err


def test_csv_options(run):
    lines = ["Größen", "x\ty", "0\t1.000,0", "1\t3.000,0", "2\t2.000,0", "3\t6.000,0", "4\t-999"]
    Path("d.txt").write_text("\n".join(lines), encoding="cp1252")
    options = (
        r"--delimiter \t --decimal , --thousands . --encoding cp1252 --skip 1 --na-values -999"
    )
    _, out, err = run("fit", "y ~ x", "d.txt", "--json", *options.split())
    assert not err
    assert json.loads(out)["params"] == pytest.approx([900, 1400])


def test_every_option_of_ols_is_offered(run):
    _, out, _ = run("fit", "--help")
    names = set(inspect.signature(fastols.ols).parameters) - {
        "formula",
        "data",
        "csv",
        "filesystem",
        *("solver", "tol", "max_passes"),
    }
    assert [name for name in names if f"--{name.replace('_', '-')}" not in out] == []


@pytest.mark.parametrize("args", [[], ["--help"], ["predict", "-h"], ["--version"]])
def test_help(run, args):
    status, out, _ = run(*args)
    assert status == 0
    assert "fastols" in out


def test_predict_to_stdout(run):
    options = ["--on", "new.csv", "--keep", "id", "--interval", "prediction"]
    status, out, err = run("predict", FORMULA, FLATS, *options)
    (row,) = csv.DictReader(out.splitlines())
    assert (status, err, list(row)) == (0, "", ["id", "prediction", "lower", "upper"])
    assert (row["id"], float(row["prediction"])) == ("007", pytest.approx(200.6, abs=0.05))


def test_residuals_to_a_file(run):
    options = ["--on", FLATS, "--residuals", "--out", "r.parquet"]
    assert run("predict", FORMULA, FLATS, *options) == (0, "", "")
    expected = fastols.ols(FORMULA, FLATS).residuals(FLATS)
    assert pq.read_table("r.parquet")["residual"].to_pylist() == expected.tolist()


@pytest.mark.parametrize("on", ["new.csv", "*.csv", "."])
def test_an_input_is_not_overwritten(run, on):
    before = Path("new.csv").read_text()
    status, _, err = run("predict", FORMULA, FLATS, "--on", on, "--out", "new.csv")
    assert (status, Path("new.csv").read_text()) == (1, before)
    assert "replace" in err


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (["fit", "price ~ aera", FLATS], 1, "did you mean 'area'"),
        (["fit", "price ~ area^2", FLATS], 1, "I(area**2)"),
        (["fit", "price ~ log(age - 10)", FLATS], 1, "line 6"),
        (["fit", FORMULA, "absent.csv"], 1, "absent.csv"),
        (["fit", FORMULA, FLATS, "--threads", "0"], 1, "threads"),
        (["predict", FORMULA, FLATS, "--on", "new.csv", "--out", "no/p.csv"], 1, "no"),
        (["predict", FORMULA, FLATS], 2, "--on"),
        (["fit", FORMULA], 2, "FILE"),
        (["fit", FORMULA, FLATS, "--alpha", "5"], 2, "between 0 and 1"),
        (["fti"], 2, "fit"),
    ],
)
def test_errors_take_one_line(run, args, status, words):
    found, out, err = run(*args)
    assert (found, out, err.count("\n")) == (status, "", 1)
    assert err.startswith("fastols: error: ")
    assert words in err


@pytest.mark.filterwarnings("default")
def test_warnings_take_one_line(run):
    status, out, err = run("fit", "price ~ area + I(2 * area)", FLATS, "--json")
    assert (status, json.loads(out)["params"][2], err.count("\n")) == (0, None, 1)
    assert err.startswith("fastols: warning: ")


def test_interrupt_is_quiet(run, monkeypatch):
    def interrupt(*args, **options):
        raise KeyboardInterrupt

    monkeypatch.setattr(fastols.Accumulator, "solve", interrupt)
    assert run("fit", FORMULA, FLATS) == (130, "", "")


@pytest.mark.skipif(os.name != "posix", reason="pipes break differently")
def test_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        done = subprocess.run(
            [*COMMAND, "fit", FORMULA, FLATS], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_ascii_terminal():
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run([*COMMAND, "fit", FORMULA, FLATS], env=env, capture_output=True)
    assert (done.returncode, b"Intercept" in done.stdout) == (0, True)


def test_a_plain_sum_imports_no_pandas(tmp_path):
    (path := tmp_path / "a.csv").write_text("y,x,g\n1,2,a\n2,3,b\n4,3,a\n5,7,b\n")
    command = [sys.executable, "-X", "importtime", "-m", "fastols", "fit", "y ~ x + g", str(path)]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pyarrow.csv" in imports
    assert not {"pandas", "formulaic"} & set(imports.split())


@pytest.mark.parametrize("formula", ["log(price) ~ area + I(age**2) - 1", "price ~ area | age"])
def test_a_simple_formula_waits_for_no_heavy_library(formula):
    code = (
        "import sys; from fastols.cli import main; main(sys.argv[1:]);"
        "print([m for m in ('formulaic', 'pandas') if m in sys.modules])"
    )
    done = subprocess.run([*COMMAND[:1], "-c", code, "fit", formula, FLATS], capture_output=True)
    assert done.stdout.splitlines()[-1] == b"[]"
