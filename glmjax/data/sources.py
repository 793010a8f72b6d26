"""Tables that are read a batch at a time: Parquet files, pyarrow datasets and polars LazyFrames."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import pandas as pd

from glmjax.errors import InputError

BATCH_CELLS, BATCH_ROWS = 2**21, 2**17


class Source(Protocol):
    @property
    def columns(self) -> list[str]: ...

    @property
    def n_rows(self) -> int: ...

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        """These columns, as tables of about `BATCH_CELLS` cells."""


def _batch_rows(names: Sequence[str]) -> int:
    return min(BATCH_CELLS // len(names) + 1, BATCH_ROWS)


class OnDemand(Mapping[str, Any]):
    """A source as a table, whose columns are read whole when they are asked for."""

    def __init__(self, source: "Files") -> None:
        self._source = source

    def __getitem__(self, name: str) -> Any:
        import pyarrow as pa

        chunks = [chunk for table in self._source.batches([name]) for chunk in table[name].chunks]
        return pa.chunked_array(chunks, None if chunks else self._source.schema.field(name).type)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.columns)

    def __len__(self) -> int:
        return len(self._source.columns)


def in_memory(data: Any) -> Any:
    """`data` as something that `read_table` takes."""
    source = open_source(data) if is_source(data) else None
    return OnDemand(source) if isinstance(source, Files) else data


def is_source(data: Any) -> bool:
    """Whether `data` says where rows are, rather than holding them."""
    kind = type(data)
    if kind.__module__.startswith("pyarrow"):
        return hasattr(kind, "get_fragments")
    lazy = kind.__module__.startswith("polars") and hasattr(kind, "collect")
    paths = data if isinstance(data, list | tuple) else [data]
    return lazy or (bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths))


def open_source(data: Any) -> Source:
    if type(data).__module__.startswith("polars"):
        return _Query(data.lazy())
    if isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith((".csv", ".tsv")):
        raise InputError(f"{data} is not Parquet. Read it first, as with `pd.read_csv`.")
    try:
        import pyarrow as pa
        import pyarrow.dataset as ds
    except ImportError as error:
        raise ImportError(
            'Reading Parquet needs the extra `parquet`: pip install ".[parquet]"'
        ) from error
    if not is_source(data):
        data = ds.dataset(
            data
            if isinstance(data, pa.Table)
            else pa.Table.from_pandas(pd.DataFrame(data), preserve_index=False)
        )
    elif not isinstance(data, ds.Dataset):
        with _naming(str(data)):
            paths = (
                [os.fspath(path) for path in data]
                if isinstance(data, list | tuple)
                else os.fspath(data)
            )
            data = ds.dataset(paths, format="parquet", partitioning="hive")
    try:
        files = tuple(data.get_fragments()) if isinstance(data, ds.FileSystemDataset) else None
    except ValueError:  # a filtered dataset can only be read as a whole
        files = None
    return Files(data, files, data.schema if files is None else _common_schema(data.schema, files))


@contextmanager
def _naming(path: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file or folder at {path}.") from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} could not be read as Parquet: {error} Replace or remove it."
        ) from None


@dataclass(frozen=True, eq=False)
class Files:
    dataset: Any
    files: tuple[Any, ...] | None
    schema: Any  # one that every file can be read as

    @property
    def _pandas(self) -> dict[str, Any]:
        """What pandas noted when it wrote the first file."""
        return self.dataset.schema.pandas_metadata or {}

    @property
    def columns(self) -> list[str]:
        index = self._pandas.get("index_columns", ())
        return [name for name in self.schema.names if name not in index]

    @cached_property
    def n_rows(self) -> int:
        return (
            self.dataset.count_rows()
            if self.files is None
            else sum(f.count_rows() for f in self.files)
        )

    @property
    def fingerprints(self) -> list[tuple[str, int]]:
        """What tells a file that several processes see from files that merely share a name."""

        def footer(file: Any) -> int:
            with file.open() as stream:
                return zlib.crc32(
                    stream.read_at(min(stream.size(), 2**16), max(stream.size() - 2**16, 0))
                )

        return [(os.path.abspath(file.path), footer(file)) for file in self.files or ()]

    def share(self, index: int, count: int) -> "Files":
        return replace(self, files=(self.files or ())[index::count])

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        import pyarrow as pa

        size = _batch_rows(names)
        options = {
            "columns": list(names),
            "batch_size": size,
            "batch_readahead": 1,
            "fragment_readahead": 1,
            "use_threads": False,  # or it reads ahead without bound
        }

        def pieces() -> Iterator[Any]:
            if self.files is None:
                yield from self.dataset.to_batches(**options)
            for file in self.files or ():
                with _naming(file.path):
                    yield from file.to_batches(schema=self.schema, **options)

        return (
            self._restored(pa.Table.from_batches(some)) for some in _at_least(size // 2, pieces())
        )

    def _restored(self, table: Any) -> Any:
        """Parquet keeps a categorical of numbers as plain numbers."""
        for noted in self._pandas.get("columns", ()):
            if noted["pandas_type"] == "categorical" and noted["name"] in table.column_names:
                position = table.column_names.index(noted["name"])
                table = table.set_column(
                    position, noted["name"], table[position].dictionary_encode()
                )
        return table


def _common_schema(schema: Any, files: Sequence[Any]) -> Any:
    """Refuse a damaged file, and one whose columns differ in more than their width or coding."""
    import pyarrow as pa

    def decoded(field: Any) -> Any:
        coded = pa.types.is_dictionary(field.type)
        return pa.schema([field.with_type(field.type.value_type) if coded else field])

    if not files:
        raise InputError("The folder holds no Parquet files.")
    fields = {field.name: field for field in schema}
    for file in files:
        with _naming(file.path):
            own, usual = _kinds(file.physical_schema), _kinds(files[0].physical_schema)
            for name in sorted(own.keys() | usual.keys()):
                kinds = own.get(name, "absent"), usual.get(name, "absent")
                if kinds[0] != kinds[1] and ("null" not in kinds or "absent" in kinds):
                    raise InputError(
                        f"The column `{name}` is {kinds[0]} in {file.path} but {kinds[1]} in "
                        f"{files[0].path}. Give every file the same columns."
                    )
                if (field := file.physical_schema.field(name)).type != fields[name].type:
                    both = [decoded(field), decoded(fields[name])]
                    fields[name] = pa.unify_schemas(both, promote_options="permissive")[0]
    return pa.schema(fields.values())


def _kinds(schema: Any) -> dict[str, str]:
    import pyarrow.types as types

    def kind(type_: Any) -> str:
        type_ = type_.value_type if types.is_dictionary(type_) else type_
        return (
            "numeric"
            if types.is_integer(type_) or types.is_floating(type_)
            else str(type_).removeprefix("large_")
        )

    return {
        field.name: kind(field.type) for field in schema if not field.name.startswith("__index")
    }


def _at_least(rows: int, pieces: Iterable[Any]) -> Iterator[list[Any]]:
    waiting: list[Any] = []
    for piece in pieces:
        waiting += [piece] if len(piece) else []
        if waiting and sum(map(len, waiting)) >= rows:
            yield waiting
            waiting = []
    if waiting:
        yield waiting


@dataclass(frozen=True, eq=False)
class _Query:
    frame: Any

    @property
    def columns(self) -> list[str]:
        return self.frame.collect_schema().names()

    @cached_property
    def n_rows(self) -> int:
        import polars as pl

        return self.frame.select(pl.len()).collect(engine="streaming").item()

    def batches(self, names: Sequence[str]) -> Iterator[Any]:
        return self.frame.select(names).collect_batches(chunk_size=_batch_rows(names))
