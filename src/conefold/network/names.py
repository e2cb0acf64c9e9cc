"""The names that a network gives to its inputs and classes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from conefold.errors import InputError


class Categories(Mapping[str, tuple[str, ...]]):
    """Each text column's categories. Unlike a mapping proxy, it can be pickled."""

    def __init__(self, columns: Mapping[str, tuple[str, ...]]) -> None:
        self._columns = dict(columns)

    def __getitem__(self, column: str) -> tuple[str, ...]:
        return self._columns[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return repr(self._columns)


def as_names(names: Iterable[object] | None, name: str, count: int) -> tuple[str, ...] | None:
    """`count` names as text, or None."""
    if names is None:
        return None
    texts = _as_texts(names)
    if len(texts) != count:
        raise InputError(f"{name} must be a list of {count} names, not {names!r}")
    return texts


def as_categories(given: object, feature_names: Sequence[str] | None) -> Categories | None:
    """The text columns, each of whose categories must be one input. None if there are none."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise InputError(
            f"categories must map each text column to a list of its categories, not {given!r}"
        )
    columns = {str(column): _as_texts(values) for column, values in given.items()}
    unclaimed = Counter(feature_names or ())
    for column, values in columns.items():
        if not values:
            raise InputError(f"categories[{column!r}] must be a list of at least one category")
        for name in (f"{column}={value}" for value in values):
            if unclaimed.pop(name, 0) != 1:
                raise InputError(
                    f"categories and feature_names must each list {name!r} exactly once; "
                    'name the one-hot inputs "column=category"'
                )
    return Categories(columns) if columns else None


def _as_texts(names: object) -> tuple[str, ...]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        return ()
    return tuple(map(str, names))
