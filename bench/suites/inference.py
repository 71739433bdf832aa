"""Robust errors and absorbed fixed effects."""

from bench.case import Case, beside, faster, resident_under, within
from bench.contenders import arrays, effects, tables
from bench.datasets.matrix import Matrix
from bench.datasets.panels import Panel
from bench.datasets.tables import FLIGHTS_ROWS, Flights, Table

HC1 = tables.fastols_with(cov_type="HC1")
NEAR_PLAIN = within(2.5, tables.FASTOLS.varied("fastols plain"))
OVER_FAST_PEERS = faster(2, effects.FEREG, effects.HDFE_STREAM)
PANELS = {
    "sorted": Panel(3_000_000, "worker+year"),
    "three-factors": Panel(3_000_000, "worker+firm+year"),
    "text": Panel(3_000_000, "worker+firm", shuffled=True, text=True),
}

CASES = [
    Case("hc1-arrays-p20", Matrix.of(20), arrays.FASTOLS_HC1, [within(2.5, arrays.FASTOLS_PLAIN)]),
    Case("hc1-parquet", Table(3_000_000, 20), HC1, [NEAR_PLAIN]),
    Case("hc1-flights", Flights(30 * FLIGHTS_ROWS), HC1, [NEAR_PLAIN]),
    Case(
        "absorb-flights",
        Flights(30 * FLIGHTS_ROWS, absorb=True),
        effects.FASTOLS,
        [faster(10, effects.PYFIXEST), OVER_FAST_PEERS, resident_under(500)],
    ),
    Case(
        "absorb-1M-levels",
        Table(10_000_000, 4, levels=1_000_000, role="absorbed"),
        effects.FASTOLS,
        [beside(effects.PYFIXEST), OVER_FAST_PEERS, resident_under(1500)],
    ),
    *(
        Case(
            f"panel-{name}", data, effects.FASTOLS, [faster(1, effects.FEREG, effects.HDFE_STREAM)]
        )
        for name, data in PANELS.items()
    ),
]
