"""CSV files as people save them."""

import bz2
import csv
import datetime
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fastols
from fastols.errors import DataError, FileError, OptionError
from fastols.kernel.text import count_byte
from fastols.sources.tables import open_table
from fastols.sources.tables.csv import blocks

CLEAN = "x,g,y\n1.5,Zürich,10\n2.25,Bern,20\n,Bern,30\n-4,Genf,1040.5\n"
EXPECTED = {
    "x": [1.5, 2.25, None, -4],
    "y": [10, 20, 30, 1040.5],
    "g": ["Zürich", "Bern", "Bern", "Genf"],
}
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
QUOTED = "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines())


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_FIRST", 512)
    monkeypatch.setattr(blocks, "_BLOCK", 1024)
    monkeypatch.setattr("fastols.sources.tables.csv.HANDFUL", 1)


def save(text, name="a.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def chunks(source):
    return [chunk for run in source.runs() for piece in run for chunk in piece.load()]


def read(data, numbers=("x", "y"), labels=("g",), keep=(), skip_empty=True, **options):
    source = open_table(data, csv=options).read(numbers, labels, keep, skip_empty=skip_empty)
    found = chunks(source)
    names = (*numbers, *labels, *keep)
    return {name: [v for c in found for v in c.columns[name].to_pylist()] for name in names}


SAVED = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "bom": "\ufeff" + QUOTED,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "crcrlf": CLEAN.replace("\n", "\r\r\n"),
    "mixed ends": CLEAN.replace("\n", "\r\n", 2),
    "no last end": CLEAN.strip(),
    "dos end": CLEAN + "\x1a",
    "dos end in a cell": CLEAN.strip() + "\x1a",
    "long cells": CLEAN.replace("\n", ',"' + "a b\n" * 40_000 + '"\n').replace("a b\n", "", 40_000)
    + ",,,\n",
    "quoted decimal commas": QUOTED.replace(".", ","),
    "spaces": CLEAN.replace(",", " , "),
    "spaces around quotes": QUOTED.replace(",", "  ,  "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty cells": CLEAN + ",,\n",
    "title": "Sales, all regions\nMade 2024-01-01\n\n" + CLEAN,
    "padded title": "Sales,,\nMade,2024-01-01,\n,,\n" + CLEAN,
    "title and semicolons": "sep=;\nSales, all regions\n" + SEMICOLONS,
    "capitals": CLEAN.replace("x,g,y", "X,G,Y"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing in one row": CLEAN.replace("20\n", "20,\n"),
    "index": "," + CLEAN.replace("\n", "\n7,", 4),
    **{
        f"missing as {word}": CLEAN.replace("\n,", f"\n{word},")
        for word in ("NA", " n/a ", "NULL", "None", "#N/A", "\\N", ".", '""')
    },
}


@pytest.mark.parametrize("how", SAVED)
def test_the_clean_result(how):
    assert read(save(SAVED[how])) == EXPECTED


def test_a_long_cell_leaves_the_limit_of_pythons_parser_alone():
    limit = csv.field_size_limit()
    with pytest.raises(DataError, match=r"line 3 of a\.csv has 2 cells"):
        read(save(f"x,y,g\n1,2,{'a' * 2 * limit}\n1,2\n"))
    assert csv.field_size_limit() == limit == 2**17


def test_a_total_that_recurs_is_a_label():
    assert read(save("x,g,y\n" + "1,a,2\n3,Total,4\n" * 2))["g"] == ["a", "Total"] * 2
    with pytest.raises(DataError, match="footer"):
        read(save("Sales\nx,g,y,Total\n1,a,2,3\n3,b,4,7\n4,Total,6,10\n"))


def test_a_fault_in_an_unused_column_does_not_matter():
    assert read(save(CLEAN.encode("cp1252")), labels=())["y"] == EXPECTED["y"]


def zipped(data):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", data)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_compressed_files_whole_and_cut_short(suffix, compress):
    data = compress(CLEAN.encode())
    assert read(save(data, f"a.csv.{suffix}")) == EXPECTED
    with pytest.raises(FileError, match=rf"a\.csv\.{suffix}"):
        read(save(data[:-12], f"a.csv.{suffix}"))


@pytest.mark.parametrize(
    ("text", "message", "options"),
    [
        (CLEAN.encode("cp1252"), "line 2 of a.csv.*encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("1040.5", '"1,040.5"'), "line 5.*'y'.*thousands", {"thousands": ","}),
        (SEMICOLONS.replace("1040", "1.040"), "line 5.*'1.040,5'", {"thousands": "."}),
        (SEMICOLONS.replace("1040", "1\xa0040"), "line 5", {"thousands": " "}),
        (CLEAN.replace("\n,", "\n\n#DIV/0!,"), "line 5.*na_values", {"na_values": "#DIV/0!"}),
        (CLEAN + "Total,,1100.5\n", "footer", {"footer": 1}),
        (CLEAN + "1,Total,1100.5\n", "footer to 1", {"footer": 1}),
        (CLEAN + "Total (all),,1100.5\n", "footer to 1", {"footer": 1}),
        (CLEAN + "Sum,,1100.5\nMean,,275\n\nA note,,\n", "'Sum'.*footer to 4", {"footer": 4}),
        (CLEAN + "\nSource: a survey\n\n", "line 7.*footer", {"footer": 1}),
        ("a,b,c\n" + CLEAN, "Line 1 was taken for the header", {"skip": 1}),
        (CLEAN.replace(",", ":"), "delimiter", {"delimiter": ":"}),
    ],
)
def test_a_message_names_the_option_that_helps(text, message, options):
    with pytest.raises(DataError, match=message):
        read(save(text))
    assert read("a.csv", **options) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "1,Bern\n", "line 6 of a.csv has 2 cells"),
        (CLEAN + "1,Bern,2,5\n", "line 6 of a.csv has 4 cells"),
        ('x,y,g\n1,2,"a\n3,4,b\n', "line 2.*quote"),
        ('x,y,g,note\n1,2,a,"5\n3,4,b,"c"\n', "line 2.*quote"),
        ('x,g,y\n1,a,"2', "line 2.*quote"),
        ('x,g,y\n1,"a\nb",2\n$3,b,4\n', r"line 4.*'\$3'"),
        ("x;g;y\n1,234;a;2\n", "'1,234'"),
        ("x;g;y\n1.234;a;2\n", r"'1\.234'"),
        ("x,g,y,x\n1,a,2,3\n", "ambiguous"),
        (CLEAN + CLEAN, "line 6.*'x'"),
        ("", "is empty"),
    ],
)
def test_faults_are_placed(text, message):
    with pytest.raises(DataError, match=message):
        read(save(text))


@pytest.mark.parametrize("cell", ['"1,234"', "$5", "12%", "#DIV/0!", "kg", "-", "1 234"])
def test_misspelt_numbers_are_no_factor(cell):
    save(f"y,x\n1,{cell}\n2,3\n4,4\n")
    with pytest.raises(DataError, match=r"line 2 of a\.csv.*'x'.*C\(x\)"):
        fastols.ols("y ~ x", "a.csv")


def test_a_misplaced_thousands_mark_is_refused():
    with pytest.raises(DataError, match="'2,5'"):
        read(save('x,g,y\n"2,5",a,1\n'), thousands=",")


def test_a_number_can_mean_missing():
    assert read(save("x,g,y\n-999.0,-999,1\n2,a, -999\n"), na_values=[-999]) == {
        "x": [None, 2],
        "y": [1, None],
        "g": [None, "a"],
    }


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["10", " 9", "NA"], [10, 9, None]),
        (["1.5", "2"], [1.5, 2.0]),
        (["007", "7"], ["007", "7"]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1" * 25, "1"], ["1" * 25, "1"]),
        (["TRUE", "false"], [True, False]),
        (["2024-02-29"], [datetime.date(2024, 2, 29)]),
        (["NA", "None", " EU", "EU", "N/A", ""], ["NA", "None", "EU", "EU", None, None]),
    ],
)
def test_labels_lose_nothing(cells, expected):
    found = read(save("y,g\n" + "".join(f"1,{cell}\n" for cell in cells)), ["y"])["g"]
    assert list(map(repr, found)) == list(map(repr, expected))


@pytest.mark.parametrize("extra", ["", ",\n"])
def test_a_bare_na_among_quoted_labels_is_missing(extra):
    assert read(save(f'"y","g"\n1,"NA"\n{extra}2,NA\n'), ["y"])["g"] == ["NA", None]


def test_kept_columns_stay_as_written():
    found = read(save("y,id\n1,007\n2,1.50\n3,NA\n4,\n"), ["y"], [], ["id"])
    assert found["id"] == ["007", "1.50", "NA", None]


def test_a_row_of_missing_values_keeps_its_place():
    for text in "x,y\n1,2\n,\n\n3,4\n", "x,y\n1,2\n,\n \n3,4\n", 'x\n1\n""\n3\n':
        assert read(save(text), ["x"], [], skip_empty=False)["x"] == [1, None, 3]


def test_each_file_has_its_own_layout():
    save("x,g,y\n", "a.csv")
    save("", "b.csv")
    save("Y;X;G\n10;1,5;Zürich\n20;2,25;Bern\n", "c.csv")
    save("Title\ng\tx\ty\nBern\t\t30\nGenf\t-4\t1040.5\n", "d.tsv")
    assert open_table(".").holds_labels("g")
    assert read(".") == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_blocks_agree_with_python(small_blocks, encoding, ending):
    words = ["plain", "a,b", 'say "é"', "two\nlines", "x\n\n1,2,3"]
    g = np.random.default_rng(0).choice(words, 2000).tolist()
    writer = csv.writer(stream := io.StringIO(), lineterminator=ending)
    writer.writerows([("x", "g"), *enumerate(g)])
    save(stream.getvalue().encode(encoding))
    assert read("a.csv", ["x"], encoding=encoding) == {"x": list(range(2000)), "g": g}
    lines = stream.getvalue().split("\n")
    for threads in 1, 3:
        found = chunks(open_table("a.csv", csv={"encoding": encoding}, threads=threads).read(["x"]))
        assert len(found) > 10
        for chunk in found:
            assert chunk.place.start == chunk.columns["x"][0].as_py()
            line = int(chunk.place.describe(chunk.rows - 1).split()[1])
            assert lines[line - 1].startswith(f"{chunk.place.start + chunk.rows - 1},")


def test_late_surprises(small_blocks):
    start = "x,y,g\n" + "1,,5\n" * 20_000
    assert read(save(start + '1.7,2,5" disk\n'), labels=[])["x"][-1] == 1.7
    with pytest.raises(DataError, match=r"line 20002.*option text"):
        read("a.csv")
    assert read("a.csv", text="g")["g"][-2:] == ["5", '5" disk']
    with pytest.raises(DataError, match=r"line 20002.*'oops'"):
        read(save(start + "oops,2,5\n"))


@pytest.mark.parametrize(
    "options",
    [{"delimter": ";"}, {"delimiter": ";;"}, {"skip": -1}, {"encoding": "?"}, {"decimal": "x"}],
)
def test_bad_options(options):
    with pytest.raises(OptionError, match="csv"):
        read(save(CLEAN), **options)


def test_reading_imports_no_heavy_library():
    code = (
        "import sys; from fastols.sources.tables import open_table; t = open_table('a.csv');"
        "t.holds_labels('g'); [p.load() for run in t.read(['x'], ['g']).runs() for p in run];"
        "print([m for m in ('pandas', 'duckdb', 'pyarrow.dataset') if m in sys.modules])"
    )
    save(CLEAN)
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize("size", [0, 1, 127, 128, 129, 1000])
def test_counting_a_byte(size, rng):
    for data in bytearray(b"\n" * size), bytearray(rng.choice([10, 34, 138], size).tolist()):
        assert count_byte(data, 10) == data.count(10)
