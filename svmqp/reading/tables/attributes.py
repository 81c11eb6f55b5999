"""From Weka's attribute-relation file format (ARFF) to a table, through the liac-arff library."""

import re

from svmqp.errors import DataError
from svmqp.inputs.labels import label_text, listing
from svmqp.reading.tables import limits
from svmqp.reading.tables.cells import JOIN
from svmqp.reading.tables.table import Table

_KEYWORD = re.compile(r"^\s*(@\w+)\s*")
# The library would cut the fraction off an "integer", which Weka does not, and it knows no dates.
_INTEGER = re.compile(r"\s(integer|real|numeric)\s*([\[(][^\])]*[\])])?\s*(%.*)?$", re.IGNORECASE)
_DATE = re.compile(r"""^(@\w+ (?:'[^']*'|"[^"]*"|\S+))\s+date\b.*""", re.IGNORECASE)


def is_arff(lines: list[str]) -> bool:
    """Say whether the first line that is not a comment declares a relation."""
    first = next(filter(_has_content, lines), "")
    return bool(re.match(r"\s*@relation\s", first, re.IGNORECASE))


def read_arff(lines: list[str]) -> Table:
    """Return the instances as rows, under the attributes' names. A sparse instance is filled in."""
    import arff

    limits.enforce(max(map(len, lines)), limits.LINE_LENGTH, "characters on a line")
    numbers = [number for number, line in enumerate(lines, 1) if _has_content(line)]
    start = next((number for number in numbers if lines[number - 1].strip().lower().startswith("@data")), None)
    if start is None or start == numbers[-1]:
        raise DataError("The ARFF file has no rows of data after a line `@data`.")
    numbers = [number for number in numbers if number > start]
    declarations = [_plain_declaration(line) for line in lines[:start]]
    try:
        content = arff.load(iter(declarations + lines[start:]), return_type=arff.DENSE_GEN)
    except (arff.ArffException, ValueError, IndexError) as error:
        raise DataError(f"The declarations of the ARFF file cannot be read: {error}") from None
    names = [name for name, _ in content["attributes"]]
    limits.enforce(len(names), limits.COLUMNS, "columns")
    limits.enforce(len(names) * len(numbers), limits.CELLS, "cells")
    rows: list[str] = []
    try:
        for values in content["data"]:
            rows.append(JOIN.join(map(_cell_text, values)))
    except (arff.ArffException, ValueError) as error:
        causes = {
            arff.BadNominalValue: "has a value that its attribute does not declare",
            arff.BadNumericalValue: "has text in a numeric attribute",
        }
        cause = causes.get(type(error), f"is not one value for each of the {len(names)} attributes")
        number = numbers[len(rows)]
        raise DataError(f"Line {number} of the ARFF file ({listing([lines[number - 1]])}) {cause}.") from None
    nominal = [j for j, (_, kind) in enumerate(content["attributes"]) if isinstance(kind, list)]
    return Table(names, set(), set(), True, rows, numbers, False, nominal)


def _has_content(line: str) -> bool:
    return bool(line.strip()) and not line.lstrip().startswith("%")


def _plain_declaration(line: str) -> str:
    """Return a line of the header as the library expects it. Weka also allows tabs, ranges and comments."""
    line = _KEYWORD.sub(r"\1 ", line.strip()).strip()
    if line.lower().startswith("@relation"):
        return "@relation data"  # its name plays no part
    if line.lower().startswith("@attribute"):
        return _DATE.sub(r"\1 string", _INTEGER.sub(" numeric", line))
    return line


def _cell_text(value: object) -> str:
    return "" if value is None else label_text(value).replace(JOIN, " ").replace("\r", " ").replace("\n", " ").strip()
