"""What formulas mean, and what they refuse."""

import datetime as dt
import json
from dataclasses import asdict
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import fastols
from fastols.errors import DataError, FormulaError
from fastols.formula import batches, bind, check, expression, syntax
from fastols.kernel import rowwise
from fastols.kernel.pack import Rows
from fastols.sources.tables import open_table

TABLE = {
    "y": [1.0, 3.0, 2.0, 6.0],
    "x": [1, 2, 3, 4],
    "z": [0.5, None, 2.0, 4.0],
    "g": ["a", "b", None, "a"],
    "w": [1.0, 2.0, 1.0, 1.0],
}


def model_of(formula, data=TABLE, weights=None, by=()):
    return bind(formula, open_table(pa.table(data)), weights=weights, by=by, frequency=False)


def batch_of(formula, data=TABLE, **options):
    source = batches(model_of(formula, data), open_table(pa.table(data)), **options)
    (batch,) = [batch for run in source.runs() for piece in run for batch in piece.load()]
    return batch


def computed(part, data=TABLE):
    return rowwise.read(Rows(batch_of(f"y ~ {part}", data, targets=False).blocks))[0]


def column(array, part="x"):
    return computed(part, {"y": np.zeros(len(array)), "x": array})


@pytest.mark.parametrize(
    ("formula", "terms", "intercept"),
    [
        ("y ~ z + x", "z x", True),
        ("y ~ x:z + g", "x:z g", True),
        ("y ~ x * g", "x g x:g", True),
        ("y ~ x * g - g", "x x:g", True),
        ("y ~ (x + z + g)^2", "x z g x:z x:g z:g", True),
        ("y ~ (x + z):g", "x:g z:g", True),
        ("y ~ x + x + z:x + x:z", "x z:x", True),
        ("y ~ x - 1", "x", False),
        ("y ~ 0 + x", "x", False),
        ("y~-1+x", "x", False),
        ("y ~ 1", "", True),
        ("y ~ .", "x z g w", True),
        ("y ~ . - z - 1", "x g w", False),
        ("log(y) + w ~ . + log(x)", "x z g log(x)", True),
        ("y ~ . - 1 | g + w", "x z", True),
        ("y ~ np.log( x )\n + `z`", "np.log(x) z", True),
    ],
)
def test_terms(formula, terms, intercept):
    check(formula)
    model = model_of(formula)
    assert [term.name for term in model.terms] == terms.split()
    assert model.intercept == intercept
    assert model_of(model.formula, TABLE | {"later": [1, 2, 3, 4]}) == model


def test_model():
    model = model_of('y ~ x:z + z:x:g + C(x, ref=2) + I(g == "a") | w', weights="w")
    assert model.columns == ("x:z", "I(g == 'a')", "y")
    assert [term.column for term in model.terms] == [1, 1, 0, 2]
    assert model.factors == ("g", "C(x, ref=2)")
    assert model.inputs == ("x", "z", "g", "y", "w")
    assert (model.labelled, model.absorbed) == (("g",), ("w",))
    assert model.references == (("C(x, ref=2)", 2),)
    assert json.loads(json.dumps(asdict(model)))["formula"] == model.formula


def test_dot_leaves_out_weights_and_groups():
    assert model_of("y ~ .", weights="w", by=("g",)).regressors == ("x", "z")


def test_spacing_and_order_of_columns_do_not_matter():
    one = model_of('y~x*g+log(z+1)+C(w,ref="1.0")')
    other = model_of("y ~ x * g + log(z + 1) + C(w, ref='1.0')", dict(reversed(TABLE.items())))
    assert one == other
    assert hash(one) == hash(other)


def test_a_thousand_terms():
    data = {name: [1.0] for name in ["y", *(f"x{j}" for j in range(1200))]}
    model = model_of("y ~ .", data)
    assert model_of(model.formula, data).regressors == tuple(data)[1:]


@pytest.mark.parametrize(
    "name", ["a", "a b", "cost ($)", "it's", "a:b", "x~y|z", "class", "2020", "größe", ".", "1"]
)
def test_any_name_in_backticks(name):
    data = {"y": TABLE["y"], name: [1.0, -2.0, 3.0, 4.0], f"{name} 2": [1, 1, 1, 1]}
    assert computed(f"`{name}`", data)[1] == -2
    assert computed(f"abs(`{name}` - `{name} 2`)", data)[1] == 3
    assert computed(f"Q({name!r})", data)[1] == -2
    model = model_of("y ~ .", data)
    assert model_of(model.formula, data) == model


def test_dotted_names():
    assert computed("sqrt(Sepal.Length):Sepal.Length", {"y": [0], "Sepal.Length": [4]}) == [8]


nan = np.nan


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("I(x**2 - 1)", [0, 3, 8, 15]),
        ("I(-x / 2)", [-0.5, -1, -1.5, -2]),
        ("I(x // 2 + x % 2)", [1, 1, 2, 2]),
        ("{x + 1}", [2, 3, 4, 5]),
        ("log2(z)", [-1, nan, 1, 2]),
        ("x:z", [0.5, nan, 6, 16]),
        ("clip(x, 2, 3)", [2, 2, 3, 3]),
        ("np.round(cos(np.pi * x))", [-1, 1, -1, 1]),
        ("maximum(z, 1)", [1, nan, 2, 4]),
        ("I(z**0)", [1, nan, 1, 1]),
        ("I(z > 1)", [0, nan, 1, 1]),
        ("I(z != 2)", [1, nan, 0, 1]),
        ("I(1 < x <= 3)", [0, 1, 1, 0]),
        ("I((x > 1) + (x > 2))", [0, 1, 2, 2]),
        ("I((x > 1) | (z > 9))", [0, nan, 1, 1]),
        ("I(x > 1 and not x > 3)", [0, 1, 1, 0]),
        ("I(x in (1, 4))", [1, 0, 0, 1]),
        ("I(g == 'a')", [1, 0, nan, 1]),
        ("I('a' < g)", [0, 1, nan, 0]),
        ("I(x * (g not in ['a', ')']))", [0, 2, nan, 0]),
    ],
)
def test_expressions(part, expected):
    np.testing.assert_array_equal(computed(part), expected)


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x^2", r"I\(x\*\*2\)"),
        ("y ~ x + log(x)**3", r"I\(log\(x\)\*\*3\)"),
        ("y ~ x * x", r"I\(x\*\*2\)"),
        ("y ~ I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ x / z", r"I\(x / z\)"),
        ("y ~ x - z", r"I\(x - z\)"),
        ("y ~ 2 * x", r"I\(2 \* x\)"),
        ("y ~ x > 1", r"I\(\)"),
        ("y - z ~ x", r"I\(y - z\)"),
        ("y ~ poly(x, 2)", "whole column.*powers"),
        ("y ~ bs(x, df=4)", "whole column.*knots"),
        ("y ~ scale(x)", "whole column"),
        ("y ~ I(x - x.mean())", "whole column"),
        ("y ~ I(x / np.max(x))", "whole column.*maximum"),
        ("y ~ lag(x)", "whole column"),
        ("y ~ ln(x)", "did you mean 'log'"),
        ("y ~ as.factor(x)", "backticks"),
        ("y ~ log(x, 10)", r"log\(x\)"),
        ("y ~ I(x > 1 & z < 2)", "brackets"),
        ("y ~ I(x > w | z)", "brackets"),
        ("y ~ C(g, Sum)", "ref="),
        ("y ~ log(C(g))", "outermost"),
        ("y ~ C(g, ref=b)", "quoted label"),
        ("y ~ 'unit price'", "`unit price`"),
        ("y ~ log(unit price)", "backticks"),
        ("y ~ unit price", "Missing operator between `unit` and `price`"),
        ("y ~ I(2)", "uses no column"),
        ("C(g) ~ x", "must be a number"),
        ("y ~ x | g:w", "join factors with"),
        ("y ~ x | g | w", r"one \|"),
        ("y ~ x |", "join factors with"),
        ("y ~ x +", r"\+"),
        ("y ~ (x", "bracket"),
        ("y ~ x)", "bracket"),
        ("y ~ log(x", "not closed"),
        ("y ~ (x + z)^99", "100,000"),
        *((text, "one ~") for text in ("", "x + z", "~ x", "y ~", "y ~ x ~ z", "y = x")),
    ],
)
def test_refusals_say_what_to_write(formula, advice):
    with pytest.raises(FormulaError, match=advice) as caught:
        check(formula)
    assert str(caught.value).isprintable()


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "I(x + open('ran', 'w').write('1'))",
        "__import__('pathlib').Path('ran').touch()",
        "np.save('ran', x)",
        "{(lambda: x)()}",
        "I([x for x in z])",
        "I(x[0])",
        "I(f'{x}')",
        "log(x, out=z)",
    ],
)
def test_a_formula_runs_no_code(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FormulaError):
        fastols.ols(f"y ~ {code}", TABLE)
    assert not list(tmp_path.iterdir())


def test_random_text_is_a_formula_or_a_formula_error(rng):
    words = [*"xzg+-*:^().|01`'{}[],/%", "**", "log(", "I(", "C(", "2", " "]
    refused = 0
    for _ in range(3000):
        try:
            check("y ~ " + "".join(rng.choice(words, rng.integers(1, 7))))
        except FormulaError:
            refused += 1
    assert 2000 < refused < 3000


@pytest.mark.parametrize(
    ("formula", "message"),
    [("y ~ x + y", "both a target and a term"), ("y ~ 0", "nothing to fit")],
)
def test_senseless_models(formula, message):
    with pytest.raises(FormulaError, match=message):
        model_of(formula)


def test_a_column_named_like_an_expression():
    data = TABLE | {"log(x)": [5, 6, 7, 8]}
    assert computed("`log(x)`", data)[0] == 5
    assert computed("log(x)", data)[0] == 0
    with pytest.raises(FormulaError, match="both a column and an expression"):
        model_of("y ~ log(x) + `log(x)`", data)


@pytest.mark.parametrize("formula", ["y ~ aera", "y ~ log(aera)", "y ~ . - aera", "aera ~ y"])
def test_unknown_columns_suggest_the_nearest(formula):
    with pytest.raises(fastols.FastOLSError, match="did you mean 'area'"):
        model_of(formula, {"y": [1], "area": [2]})


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("log(4 - x)", r"row 3.*'x'.*log\(4 - x\).*x is 4.*log1p"),
        ("sqrt(2 - x)", "row 2.*'x'.*negative"),
        ("I(w / (x - 2))", "row 1.*'w' and 'x'.*zero"),
        ("I(log(2.5 - x) > 0)", "row 2.*logarithm"),
        ("I(1 / exp(x * 500))", "row 1.*rescale"),
        ("I(x + 9**9**9)", "not a finite number"),
    ],
)
def test_undefined_results_are_errors(part, message):
    with pytest.raises(DataError, match=message):
        computed(part)


def test_an_expression_cannot_hide_infinity():
    with pytest.raises(DataError, match=r"row 1.*'x'.*infinity"):
        column(pa.array([1, np.inf]), "I(1 / x)")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8", "f2", "f4"])
def test_arithmetic_is_in_float64(dtype):
    values = pa.array(np.array([100, 120], dtype))
    assert column(values, "I(1 - x * x * x * x * x)").tolist() == [1 - 100**5, 1 - 120**5]


DAY = dt.datetime(1970, 1, 2)


@pytest.mark.parametrize(
    ("value", "datatype", "expected"),
    [
        (True, pa.bool_(), 1),
        (-7, pa.int16(), -7),
        (2**63, pa.uint64(), 2.0**63),
        (Decimal("-1.15"), pa.decimal32(5, 2), -1.15),
        (Decimal("-1.15"), pa.decimal128(12, 2), -1.15),
        (Decimal("123456789012345.678"), pa.decimal128(18, 3), 123456789012345.678),
        (Decimal("1e30"), pa.decimal256(50, 2), 1e30),
        (DAY.date(), pa.date32(), 86400),
        (DAY.date(), pa.date64(), 86400),
        (DAY, pa.timestamp("ns"), 86400),
        (DAY.replace(tzinfo=dt.UTC), pa.timestamp("ms", "Asia/Tokyo"), 86400),
        (dt.time(0, 1), pa.time32("s"), 60),
        (dt.timedelta(milliseconds=1500), pa.duration("us"), 1.5),
    ],
    ids=str,
)
def test_types_with_nulls_and_offsets(value, datatype, expected):
    array = pa.array([None] * 10 + [value, None, value], datatype)[9:]
    np.testing.assert_array_equal(column(array), [nan, expected, nan, expected])
    key = batch_of("y ~ C(x)", {"y": np.zeros(4), "x": array}).keys["C(x)"]
    assert (key.codes.tolist(), len(key.labels)) == ([-1, 0, -1, 0], 1)


def test_dates_compare_with_text():
    days = pa.array([dt.date(2020, 1, 1), None, dt.date(2021, 1, 1)])
    np.testing.assert_array_equal(column(days, "I(x >= '2020-06-01')"), [0, nan, 1])
    with pytest.raises(DataError, match="cannot be compared with 'June'"):
        column(days, "I(x >= 'June')")


def test_buffers_are_not_copied():
    x = np.arange(4.0)
    plain, nullable, _ = batch_of("y ~ x + z", TABLE | {"x": x}).blocks
    assert np.shares_memory(plain, x)
    assert isinstance(nullable, tuple)


def test_extra_keys_and_kept_columns():
    batch = batch_of("y ~ x | g", keys=["x"], keep=["z"])
    assert {name: key.labels.tolist() for name, key in batch.keys.items()} == {
        "x": [1, 2, 3, 4],
        "g": ["a", "b"],
    }
    assert batch.kept[0].to_pylist() == TABLE["z"]


@pytest.mark.parametrize(
    ("formula", "first", "then"),
    [
        ("y ~ x", [1, 2], ["1", "2"]),
        ("y ~ x", ["a", "b"], [1, 2]),
        ("y ~ x", [1, 2], [DAY, DAY]),
        ("y ~ C(x)", [1, 2], [DAY, DAY]),
    ],
)
def test_a_column_that_changes_type(formula, first, then):
    chunks = (pa.table({"y": [1.0, 2.0], "x": x}) for x in (first, then))
    with pytest.raises(DataError, match=r"row.*'x'.*throughout"):
        fastols.ols(formula, chunks)


def test_whole_numbers_may_become_floats_or_nulls():
    parts = [([0, 1], [1, 3]), ([None], [9]), ([2.0, 3.0], [2, 6])]
    fit = fastols.ols("y ~ x", (pa.table({"x": x, "y": y}) for x, y in parts))
    np.testing.assert_allclose(fit.params, [0.9, 1.4])


@pytest.mark.parametrize("formula", ["g ~ x", "y ~ log(g)"])
def test_text_where_numbers_are_needed(formula):
    with pytest.raises(DataError, match=r"'g'.*text.*'a'"):
        fastols.ols(formula, TABLE)


@pytest.mark.parametrize("ending", ["", " - 1", "+0"])
@pytest.mark.parametrize(
    "right",
    [
        "x",
        "z + x + z",
        " a_1+b\t+\nin_ ",
        ".",
        "x + C + I + np",
        "a*b + c:d + e - a",
        "1+x",
        "np.log(x) + C(g):I(x**2 / -z)",
    ],
)
def test_a_plain_formula_means_what_formulaic_makes_of_it(right, ending):
    plain, bracketed = syntax.read(f"y ~ {right}{ending}"), syntax.read(f"y ~ ({right}){ending}")
    assert plain.right == tuple(item for item in bracketed.right if item not in ("(", ")"))
    others = (expression.plain("u"), expression.plain("v")) if right == "." else ()
    assert syntax.expand(plain.right, others) == syntax.expand(bracketed.right, others)


def test_a_long_sum_among_other_operators_keeps_its_order():
    names = [f"x{j}" for j in range(3000)]
    right = syntax.read(f"y ~ a:(b + c + d) + {' + '.join(names)} - x5 + x1 + x5 + 0").right
    intercept, products = syntax.expand(right, ())
    found = [":".join(part.label for part in product) for product in products]
    assert (intercept, found) == (False, ["a:b", "a:c", "a:d", *names[:5], *names[6:], "x5"])


def test_one_formula_is_bound_afresh_to_each_table():
    y, x = [1.0, 2, 4, 8, 9], [1, 2, 1, 2, 1]
    tables = [{"x": x}, {"x": list("ababa")}, {"z": x}]
    names = [fastols.ols("y ~ .", {"y": y} | table).names[1] for table in tables]
    assert names == ["x", "x[T.b]", "z"]
