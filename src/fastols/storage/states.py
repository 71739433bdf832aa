"""An accumulator as a document."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastols.accumulator import Accumulator
from fastols.errors import OptionError
from fastols.recipe import Recipe
from fastols.state.ledger import SHARES, Counted, Entry, Ledger, Members, ledger_of
from fastols.state.plan import Layout, plan
from fastols.state.state import State
from fastols.state.table import Table
from fastols.storage.models import (
    WEIGHT_TYPES,
    Record,
    read_levels,
    read_model,
    read_scalar,
    write_levels,
    write_model,
    write_scalar,
)
from fastols.storage.node import Node


def write_accumulator(accumulator: Accumulator) -> Record:
    recipe, state = accumulator._recipe, accumulator._settled()
    options = {
        "formula": recipe.formula,
        "intercept": recipe.intercept,
        "weights": recipe.weights,
        "weight_type": WEIGHT_TYPES[recipe.frequency],
        "by": recipe.by,
        "missing": "drop" if accumulator._drop else "raise",
        "csv": None if accumulator.csv is None else _write_csv(accumulator.csv),
    }
    return {"options": options, "state": state and _write_state(state)}


def read_accumulator(node: Node) -> Accumulator:
    options = node["options"]
    accumulator = Accumulator(
        missing=options["missing"].choice(("drop", "raise")), csv=options["csv"].optional(_read_csv)
    )
    # Set afterwards, since to check a formula would import its parser.
    accumulator._recipe = recipe = Recipe(
        formula=options["formula"].optional(Node.text),
        intercept=options["intercept"].flag(),
        frequency=options["weight_type"].choice(WEIGHT_TYPES) == "frequency",
        weights=options["weights"].optional(Node.text),
        by=options["by"].texts(),
    )
    accumulator._state = state = node["state"].optional(_read_state)
    alike = state is None or (state.model.formula is None) == (recipe.formula is None)
    options.require(alike, "are not those of the state")
    return accumulator


def _write_csv(options: object) -> Record:
    if not isinstance(options, Mapping):
        raise OptionError(f'csv is a dict such as {{"delimiter": ";"}}, not {options!r}')
    return {
        str(name): [write_scalar(item) for item in value]
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
        else write_scalar(value)
        for name, value in options.items()
    }


def _read_csv(node: Node) -> dict[str, Any]:
    return {
        name: [read_scalar(item) for item in node[name].items()]
        if isinstance(value, list)
        else read_scalar(node[name])
        for name, value in node.of(dict).items()
    }


def _write_state(state: State) -> Record:
    return {
        "model": write_model(state.model),
        "levels": write_levels(state.levels.values()),
        "tables": [
            {"factors": key, "columns": layout.columns, "products": layout.products}
            | _write_table(state.tables[key])
            for key, layout in plan(state.model).items()
        ],
        "dropped": None if state.dropped is None else _write_table(state.dropped),
        "orders": [
            {"factor": name, "labels": [write_scalar(label) for label in order]}
            for name, order in sorted(state.orders, key=repr)
        ],
        "float32": sorted(map(int, state.coarse)),
        "weighted": state.weighted,
        "ledger": _write_ledger(ledger_of(state)),
    }


def _read_state(node: Node) -> State:
    model = read_model(node["model"])
    levels, layouts, tables = read_levels(node["levels"], model.keys), plan(model), {}
    for item, (key, layout) in zip(
        node["tables"].items(len(layouts)), layouts.items(), strict=True
    ):
        found = Layout(tuple(item["columns"].of(list)), item["products"].flag())
        item.require((item["factors"].texts(), found) == (key, layout), "is not the model's")
        sizes = [len(levels[name]) for name in key]
        tables[key] = table = _read_table(item, sizes, len(layout.columns) + 1, layout.products)
        groups = tables[model.by].find(table.keys[table.used(), : len(model.by)])
        item.require((groups >= 0).all(), "has rows that are in no group")
    sizes = [len(levels[name]) for name in model.by]
    return Counted(
        model=model,
        tables=tables,
        levels=levels,
        orders=frozenset(
            (item["factor"].text(), tuple(map(read_scalar, item["labels"].items())))
            for item in node["orders"].items()
        ),
        dropped=node["dropped"].optional(_read_table, sizes, len(model.inputs) + 1, False, -1),
        coarse=frozenset(j.integer(1, len(model.columns)) for j in node["float32"].items()),
        weighted=node["weighted"].flag(),
        ledger=_read_ledger(node["ledger"], model.by),
    )


def _write_table(table: Table) -> Record:
    arrays = map(np.ascontiguousarray, table.trimmed().arrays())
    return dict(zip(("keys", "tally", "origin", "sums"), arrays, strict=True))


def _read_table(node: Node, sizes: Sequence[int], m: int, products: bool, least: int = 0) -> Table:
    keys = node["keys"].keys(sizes, least)
    tally = node["tally"].floats(len(keys), 2)
    node["tally"].require(((tally[:, 0] >= 0) & (tally[:, 0] < 2**63)).all(), "is not of counts")
    origin = node["origin"].floats(len(keys), m if products else 0)
    sums = node["sums"].floats(len(keys), 2, m * (m + 1) // 2 if products else m)
    return Table(keys, tally, origin, sums)


def _write_ledger(ledger: Ledger) -> Record:
    files, bits = [], bytearray()
    for path, ((size, digest), share, members) in ledger.entries.items():
        keys = None
        if members is not None:
            keys = {"first": members.first, "start": len(bits), "bytes": len(members.bits)}
            bits += members.bits
        files.append({"path": path, "size": size, "hash": digest, "share": share, "keys": keys})
    return {
        "files": files,
        "levels": write_levels(ledger.levels.values()),
        "keys": ledger.index.keys if ledger.levels else None,
        "bits": np.frombuffer(bits, np.uint8),
    }


def _read_ledger(node: Node, by: tuple[str, ...]) -> Ledger:
    files = node["files"].items()
    # Only a pooled state has keys in its ledger that are not its own.
    keyed = by and (files or node["levels"].value)
    levels = read_levels(node["levels"], by if keyed else None)
    sizes = [len(column) for column in levels.values()]
    codes = node["keys"].keys(sizes) if levels else np.empty((0, 1), np.int64)
    bits = node["bits"].array(np.uint8, None).tobytes()

    def read_members(keys: Node) -> Members:
        start = keys["start"].integer(0, len(bits))
        stop = start + keys["bytes"].integer(0, len(bits) - start)
        members = Members(keys["first"].integer(0, len(codes)), bits[start:stop])
        keys.require((members.numbers() < len(codes)).all(), "has a key out of range")
        return members

    entries = {
        file["path"].text(): Entry(
            (file["size"].integer(), file["hash"].text()),
            file["share"].choice(SHARES),
            read_members(file["keys"]) if by else file["keys"].optional(read_members),
        )
        for file in files
    }
    return Ledger.of(entries, levels, codes)
