"""What every reader of tables offers. Readers know nothing of formulas or least squares."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import pyarrow as pa

from fastols.batch import Place
from fastols.errors import DataError
from fastols.parallel import Source


class NoChunks(DataError):
    """An iterable of frames is empty, so not even its columns are known."""


class Chunk(NamedTuple):
    """Some rows of the columns asked for.

    The arrays have any Arrow type, and may be sliced. A dictionary is marked as ordered if and
    only if the user declared the order of its values.
    """

    columns: dict[str, pa.Array]
    rows: int
    place: Place


class DataFile(Protocol):
    @property
    def path(self) -> str:
        """An absolute path without links, or a URI."""

    @property
    def name(self) -> str:
        """As the user wrote it, and as `Place.source` has it."""

    def identify(self) -> tuple[int, str]:
        """The size, and a hash of the file's two ends, which take in a Parquet footer."""


class Table(Protocol):
    @property
    def once(self) -> bool:
        """Whether it can be read only once. Asking draws nothing from it."""

    @property
    def files(self) -> Sequence[DataFile]:
        """The files, if it was given as paths. A chunk of several small ones is `Joined`."""

    def only(self, files: Iterable[DataFile]) -> "Table":
        """The same columns, with the rows of some of the files, or of none."""

    @property
    def names(self) -> Sequence[str]:
        """The columns of the first file or frame, partition keys included."""

    def resolve(self, name: str) -> str:
        """The column that a user means by `name`, or an error that suggests the nearest."""

    def holds_labels(self, name: str) -> bool:
        """Whether a column is text or categories, and so a factor without being asked.

        Text that spells numbers is an error: here, or in `read` if the first rows cannot tell.
        """

    def read(
        self,
        numbers: Sequence[str],
        labels: Sequence[str] = (),
        keep: Collection[str] = (),
        *,
        skip_empty: bool = False,
        grouped: bool = False,
    ) -> Source[Chunk]:
        """Read these columns alone, which the chunks have under the names given here.

        A reader that parses text gives `numbers` as float64, dates or booleans, and fails on
        anything else. It gives `labels` as text, unless they are all numbers or dates, and never
        rounds one. Columns to `keep` are only passed on to another file, so they lose nothing.
        A line of nothing but delimiters is a row of nulls, so that results line up with the rows
        of the file, unless `skip_empty`, which suits a fit. If the rows are `grouped`, a table from
        `only` joins no files, because a ledger records the keys of each.
        """
