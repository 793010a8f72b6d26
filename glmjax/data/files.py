"""Parquet files and pyarrow datasets, read a few columns or a batch at a time."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os.path import relpath
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd

from glmjax.errors import InputError

_WHOLE_ROWS = 2**20  # in a batch, when columns are read whole
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def open_files(data: Any) -> "Files":
    """From a path, a list of paths, a dataset, or a table in memory."""
    if isinstance(data, str | os.PathLike) and os.fspath(data).lower().endswith((".csv", ".tsv")):
        raise InputError(f"{data} is not Parquet. Read it first, as with `pd.read_csv`.")
    try:
        import pyarrow as pa
        import pyarrow.dataset as ds
    except ImportError as error:
        raise ImportError(
            'Reading Parquet needs the extra `parquet`: pip install ".[parquet]"'
        ) from error
    if isinstance(data, str | os.PathLike | list | tuple):
        with _naming(str(data)):
            data = _open_paths(data)
    elif isinstance(data, pa.Table):
        data = ds.dataset(data)
    elif not isinstance(data, ds.Dataset):
        data = ds.dataset(pa.Table.from_pandas(pd.DataFrame(data), preserve_index=False))
    try:
        files = tuple(data.get_fragments()) if isinstance(data, ds.FileSystemDataset) else None
    except ValueError:  # a filtered dataset can only be read as a whole
        files = None
    schema = data.schema if files is None else _common_schema(data.schema, files)
    return Files(data, files, schema, _stamps(data))


def _open_paths(data: Any) -> Any:
    """A folder named like `dose=0.5` gives its files that column, unless they have it."""
    import pyarrow as pa
    import pyarrow.dataset as ds

    listed = isinstance(data, list | tuple)
    paths = [os.fspath(path) for path in data] if listed else os.fspath(data)
    plain = ds.dataset(paths, format="parquet")
    is_folder = not listed and os.path.isdir(data)
    folders = [Path(relpath(file, data) if is_folder else file).as_posix() for file in plain.files]
    keys: dict[str, list[str]] = {}
    for key, value in re.findall(r"([^/=]+)=([^/]*)/", "/".join(folders)):
        if unquote(key) not in plain.schema.names:
            keys.setdefault(unquote(key), []).extend([unquote(value)] * (value != _NO_VALUE))
    if not keys:
        return plain
    columns = (plain.schema.pandas_metadata or {}).get("columns", ())
    texts = {own["name"] for own in columns if own["pandas_type"] in ("unicode", "object")}
    types = {key: "string" if key in texts else _spelt_type(own) for key, own in keys.items()}
    partitioning = ds.partitioning(pa.schema(types), flavor="hive")
    return ds.dataset(paths, format="parquet", partitioning=partitioning)


def _spelt_type(values: list[str]) -> str:
    import pyarrow as pa

    is_code = any(re.match("0[0-9x]", value) for value in values)
    for kind in () if is_code else ("int64", "float64", "bool", "date32"):
        with suppress(pa.ArrowInvalid):
            pa.array(values, "string").cast(kind)
            return kind
    return "string"


def _stamps(dataset: Any) -> dict[str, tuple[Any, Any]]:
    """Each file's size and time of writing."""
    if getattr(dataset, "filesystem", None) is None:
        parts = map(_stamps, getattr(dataset, "children", ()))
        return {path: stamp for part in parts for path, stamp in part.items()}
    found = dataset.filesystem.get_file_info(dataset.files)
    return {file.path: (file.size, file.mtime_ns) for file in found}


@contextmanager
def _naming(path: str) -> Iterator[None]:
    import pyarrow as pa

    try:
        yield
    except FileNotFoundError:
        raise InputError(f"There is no file or folder at {path}.") from None
    except pa.ArrowNotImplementedError as error:
        raise InputError(
            f"pyarrow cannot read {path}: {error}. Pass `pl.scan_parquet(path)` if polars wrote it."
        ) from None
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} could not be read as Parquet: {error} Replace or remove it."
        ) from None


@dataclass(frozen=True, eq=False)
class Files:
    dataset: Any
    files: tuple[Any, ...] | None
    schema: Any  # one that every file can be read as
    stamps: dict[str, tuple[Any, Any]]  # as when they were opened

    @property
    def columns(self) -> list[str]:
        index = (self.schema.pandas_metadata or {}).get("index_columns", ())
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

    def read(self, names: Sequence[str]) -> Any:
        import pyarrow as pa

        tables = list(self.batches(names, _WHOLE_ROWS))
        return pa.concat_tables(tables or [self.schema.empty_table().select(names)])

    def batches(self, names: Sequence[str], size: int) -> Iterator[Any]:
        import pyarrow as pa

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

        self._require_unchanged()
        for some in _at_least(size // 2, pieces()):
            yield pa.Table.from_batches(some).replace_schema_metadata(self.schema.metadata)
        self._require_unchanged()

    def _require_unchanged(self) -> None:
        for path, stamp in _stamps(self.dataset).items():
            if stamp != self.stamps[path]:
                raise InputError(f"{path} has changed since the fit began to read it. Fit again.")


def _common_schema(schema: Any, files: Sequence[Any]) -> Any:
    """Refuse a damaged file, and one whose columns differ in more than their width or coding."""
    import pyarrow as pa

    def common(*fields: Any) -> Any:
        plain = [pa.schema([own.with_type(_decoded(own.type))]) for own in fields]
        field = pa.unify_schemas(plain, promote_options="permissive")[0]
        types = [own.type for own in fields if not pa.types.is_null(_decoded(own.type))]
        if not (types and all(map(pa.types.is_dictionary, types))):
            return field
        return field.with_type(pa.dictionary("int32", field.type, all(t.ordered for t in types)))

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
                    fields[name] = common(field, fields[name])
    return pa.schema(fields.values(), schema.metadata)


def _decoded(type_: Any) -> Any:
    import pyarrow.types as types

    return type_.value_type if types.is_dictionary(type_) else type_


def _kinds(schema: Any) -> dict[str, str]:
    import pyarrow.types as types

    def kind(type_: Any) -> str:
        type_ = _decoded(type_)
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
