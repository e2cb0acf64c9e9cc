"""The text columns that a network takes as one-hot inputs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from conefold.errors import InputError
from conefold.wording import as_texts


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


def as_categories(given: object, feature_names: Sequence[str] | None) -> Categories | None:
    """The text columns, each of whose categories must be one input. None if there are none."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise InputError(
            f"categories must map each text column to a list of its categories, not {given!r}"
        )
    columns = {str(column): as_texts(values) for column, values in given.items()}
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
