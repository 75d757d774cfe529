"""Typed records: mutable structures that Python and compiled kernels share.

Numba passes a NumPy record to a kernel by reference, but mypy knows nothing of
its fields. A subclass of `Record` declares the fields once, for both: mypy reads the annotations,
and `get_dtype` derives the memory layout from them. The classes are never instantiated.
"""

from enum import IntEnum
from functools import cache
from typing import Annotated, Any, Literal, Protocol, cast, get_origin, get_type_hints

import numpy as np


class Record:
    """Base of record declarations.

    A field is a scalar type, an `IntEnum`, another `Record`, or an array declared as
    `Annotated[array_type, item_type, length]`.
    """


class Reference[RecordType](Protocol):
    """An array of one record. Calling a kernel with it costs 0.3 µs; with the record, 1 to 6 µs."""

    def __getitem__(self, index: Literal[0], /) -> RecordType: ...


@cache
def get_dtype(record_type: type[Record]) -> np.dtype[Any]:
    """Return the structured dtype that `record_type` declares."""
    annotations = get_type_hints(record_type, include_extras=True)
    fields = [(name, _convert_to_dtype(annotation)) for name, annotation in annotations.items()]
    return np.dtype((np.record, np.dtype(fields, align=True)))


def create_record[RecordType: Record](
    record_type: type[RecordType], source: object = None, /, **values: object
) -> RecordType:
    """Return a NumPy record of `record_type`.

    Args:
        record_type: the declaration.
        source: if given, its attributes supply every field that `values` does not name.
        **values: values by field name. Without a `source`, the other fields are zero.
    """
    declaration: type = record_type
    array = np.zeros(1, get_dtype(declaration))
    if source is not None:
        source_fields = [name for name in array.dtype.names or () if name not in values]
        values |= {name: getattr(source, name) for name in source_fields}
    for name, value in values.items():
        array[name] = value
    record: RecordType = array[0]
    return record


def get_reference[RecordType: Record](record: RecordType) -> Reference[RecordType]:
    """Return the array that holds a `record` from `create_record`. They share their memory."""
    return cast("Reference[RecordType]", cast("np.record", record).base)


def _convert_to_dtype(annotation: Any) -> np.dtype[Any]:
    if get_origin(annotation) is Annotated:
        item_type, length = annotation.__metadata__
        return np.dtype((_convert_to_dtype(item_type), (length,)))
    if issubclass(annotation, Record):
        return get_dtype(annotation)
    scalar_dtype: np.dtype[Any] = np.dtype(int if issubclass(annotation, IntEnum) else annotation)
    return scalar_dtype
