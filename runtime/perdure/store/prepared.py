"""The statements of every step. SQLAlchemy takes five times as long over one as SQLite does, so these go round it."""

import sqlite3
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from sqlalchemy import Connection, Delete, Insert, Select, Update, exc
from sqlalchemy.dialects import sqlite
from sqlalchemy.sql.compiler import SQLCompiler

Values = Mapping[str, Any]
_Processor = Callable[[Any], Any] | None

_SQLITE = sqlite.dialect()


class _Compiled(NamedTuple):
    sql: str
    # In order: each parameter's name, its value if the caller gives none, and what converts it.
    parameters: Sequence[tuple[str, Any, _Processor]]


class Prepared:
    """A statement that is compiled once and given straight to SQLite. On PostgreSQL it is executed as any other is.

    It has no `in_` of a list that varies, and relies on no column's default in Python.
    """

    def __init__(self, statement: "Select[*tuple[Any, ...]] | Insert | Update | Delete") -> None:
        self._statement = statement
        self._compiled: dict[tuple[str, ...], _Compiled] = {}

    def rows(self, connection: Connection, values: Values) -> list[Any]:
        """Named tuples."""
        if connection.dialect.name != "sqlite":
            return list(connection.execute(self._statement, values))
        kind, processors = self._shape
        return [
            kind(*[process(value) if process else value for value, process in zip(row, processors, strict=True)])
            for row in self._execute(connection, values)[0]
        ]

    def first(self, connection: Connection, values: Values) -> Any:
        """The first row, or None."""
        return next(iter(self.rows(connection, values)), None)

    def run(self, connection: Connection, values: Values) -> int:
        """Returns how many rows it changed."""
        if connection.dialect.name != "sqlite":
            return connection.execute(self._statement, values, execution_options={"preserve_rowcount": True}).rowcount
        return self._execute(connection, values)[1]

    @cached_property
    def _shape(self) -> tuple[Any, Sequence[_Processor]]:
        columns = self._statement.exported_columns
        processors = [column.type.dialect_impl(_SQLITE).result_processor(_SQLITE, None) for column in columns]
        return namedtuple("Row", map(str, columns.keys()), rename=True), processors

    def _execute(self, connection: Connection, values: Values) -> tuple[list[Any], int]:
        if (names := tuple(values)) not in self._compiled:
            self._compiled[names] = self._compile(names)
        sql, parameters = self._compiled[names]
        bound = [
            process(values.get(name, fixed)) if process else values.get(name, fixed)
            for name, fixed, process in parameters
        ]
        driver = connection.connection.driver_connection
        assert isinstance(driver, sqlite3.Connection)
        try:
            cursor = driver.execute(sql, bound)
            return cursor.fetchall(), cursor.rowcount
        except sqlite3.Error as error:
            raise exc.DBAPIError.instance(sql, None, error, sqlite3.Error, hide_parameters=True) from error

    def _compile(self, names: tuple[str, ...]) -> _Compiled:
        compiled = self._statement.compile(dialect=_SQLITE, column_keys=list(names))
        assert isinstance(compiled, SQLCompiler) and not (compiled.prefetch or compiled.post_compile_params)
        fixed = compiled.construct_params(dict.fromkeys(names))
        parameters = [
            (name, fixed[name], compiled.binds[name].type.dialect_impl(_SQLITE).bind_processor(_SQLITE))
            for name in compiled.positiontup or ()
        ]
        return _Compiled(compiled.string, parameters)
