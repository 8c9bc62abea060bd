"""A query's result, from a database that is only read.

No message repeats the server's, which can quote a row or the password.
"""

import logging
import os
from collections.abc import Sequence
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import sqlalchemy
import sqlglot
from sqlalchemy.exc import ArgumentError, DBAPIError, ResourceClosedError
from sqlglot import TokenType, exp
from sqlglot.errors import SqlglotError

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Database
from gatekeeper.formats.reading import typed
from gatekeeper.formats.reading.cells import Sheet, piece

# By the class of the SQLSTATE, or by SQLite's name for the error.
_REASONS = {
    "22": "a value does not fit an expression",
    "25": "it tries to change the database",
    "42": "its syntax is wrong, or a table or column is unknown or not permitted",
    "SQLITE_READONLY": "it tries to change the database",
}
# sqlglot's name for a dialect, where SQLAlchemy has another.
_DIALECTS = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_WRITES = (exp.DML, exp.DDL, exp.Into, exp.Command, exp.NextValueFor)
# SQL Server has no read-only transaction, so the connection itself declares that it only reads.
_READ_ONLY_DRIVERS = {
    "pyodbc": {"readonly": True, "ApplicationIntent": "ReadOnly", "autocommit": False},
    "pymssql": {"read_only": True, "autocommit": False},
}

logging.getLogger("sqlglot").setLevel(logging.CRITICAL)  # it quotes what it cannot parse


def read_database(database: Database) -> Sheet:
    with connect(database.url_env) as connection:
        query = _one_select(database.query, connection.dialect.name)
        # Without parameters, `%` and `:` in the query stay text. Without the driver's names,
        # SQLAlchemy would put Oracle's in lower case.
        options = {"stream_results": True, "no_parameters": True, "driver_column_names": True}
        try:
            result = connection.exec_driver_sql(query, execution_options=options)
            names = list(result.keys())
            batches = (
                [_spelled(column) for column in zip(*rows, strict=True)]
                for rows in result.partitions(typed.batch_rows(len(names)))
            )
            return typed.collect(names, batches, "database")
        except ResourceClosedError:
            raise InputError("The query returns no rows.", "Write one SELECT statement.") from None
        except DBAPIError as error:
            state = getattr(error.orig, "sqlstate", None) or ""
            kind = state[:2] or getattr(error.orig, "sqlite_errorname", "")
            reason = _REASONS.get(kind, type(error.orig).__name__)
            raise InputError(
                f"The database refused the query: {reason}"
                + f" (SQLSTATE {state})" * bool(state)
                + ".",
                "Try `data.database.query` in the database's own client, with the same account.",
            ) from None


def table_queries(variable: str, schema: str) -> dict[str, str]:
    """Return a query for each table and view of a schema, by its name in lower case."""
    with connect(variable) as connection:
        catalogue, quoted = sqlalchemy.inspect(connection), connection.dialect.identifier_preparer
        try:
            names = [*catalogue.get_table_names(schema), *catalogue.get_view_names(schema)]
        except DBAPIError:
            raise InputError(
                f"The database has no schema `{schema}` that this account may read.",
                "Check its name. In SQLite it is `main`.",
            ) from None
        place = quoted.quote_schema(schema)
        return {name.lower(): f"select * from {place}.{quoted.quote(name)}" for name in names}


def _spelled(values: Sequence[object]) -> pa.DictionaryArray:
    """Spell a column. Drivers widen a REAL's 0.1 to 0.10000000149, which is undone here."""
    numbers = [value for value in values if isinstance(value, float)]
    with np.errstate(over="ignore"):
        single = np.array_equal(numbers, np.array(numbers, np.float32), equal_nan=True)
    if single and any(float(f"{number:.10g}") != number for number in numbers if number % 1 > 0):
        values = [float(str(np.float32(v))) if isinstance(v, float) else v for v in values]
    return piece(pa.array(map(typed.spelled, values), pa.string()))


def _one_select(query: str, backend: str) -> str:
    """Return the query without semicolons around it, or refuse one that could write.

    Nothing is ever committed, but several databases carry out DROP or TRUNCATE at once.
    """
    dialect = sqlglot.Dialect.get_or_raise(
        name if sqlglot.Dialect.get(name := _DIALECTS.get(backend, backend)) else ""
    )
    try:
        tokens = dialect.tokenize(query)
        words = [p for p, token in enumerate(tokens) if token.token_type != TokenType.SEMICOLON]
        reads = bool(words) and words[-1] - words[0] + 1 == len(words)
        # SQLite and PostgreSQL refuse a change themselves, in syntax that sqlglot lacks too.
        if reads and backend not in ("sqlite", "postgresql"):
            (statement,) = dialect.parser().parse(tokens[words[0] : words[-1] + 1], query)
            reads = isinstance(statement, exp.Query | exp.Values) and not statement.find(*_WRITES)
            # MySQL runs what stands in a comment of this form.
            reads &= not any(c.startswith(("!", "M!")) for token in tokens for c in token.comments)
    except (SqlglotError, RecursionError):
        raise InputError(
            "The query cannot be read as one SELECT statement, so it could change the database.",
            "Correct its syntax, or put it into a view and select from that.",
        ) from None
    if not reads:
        raise InputError(
            "The query is not one SELECT statement, so it could change the database.",
            "Write one SELECT statement. The database is only ever read.",
        )
    return query[tokens[words[0]].start : tokens[words[-1]].end + 1]


def connect(variable: str) -> sqlalchemy.Connection:
    """Connect, read-only, to the database whose URL the environment variable holds."""
    if not (url := os.environ.get(variable)):
        raise InputError(
            f"The environment variable {variable} is not set.",
            "Set it to a SQLAlchemy URL, such as postgresql+psycopg://USER:PASSWORD@HOST/DATABASE.",
        )
    try:
        return _read_only(sqlalchemy.make_url(url))
    except ImportError as error:
        raise InputError(
            f"The database driver {error.name} is not installed.",
            "Install it. For PostgreSQL, install the extra `postgres` and begin the URL with "
            "postgresql+psycopg://.",
        ) from None
    except (ArgumentError, ValueError):
        raise InputError(
            f"{variable} does not hold a SQLAlchemy URL of a known database.",
            "Write it as postgresql+psycopg://USER:PASSWORD@HOST/DATABASE.",
        ) from None
    except DBAPIError:
        raise InputError(
            f"The database in {variable} cannot be reached, or refused the login.",
            "Check its host, port, name, account and password.",
        ) from None


def _read_only(url: sqlalchemy.URL) -> sqlalchemy.Connection:
    dialect = url.get_backend_name()
    if dialect == "sqlite" and url.database:
        # As a URI, so that a mistyped path is not created as an empty database.
        path = url.database if "uri" in url.query else f"file:{quote(url.database)}"
        url = url.set(database=path).update_query_dict({"mode": "ro", "uri": "true"})
    intent = _READ_ONLY_DRIVERS.get(url.get_driver_name(), {}) if dialect == "mssql" else {}
    engine = sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool, connect_args=intent)
    connection = engine.connect()
    if dialect == "postgresql":
        # A URL can ask for autocommit, under which there would be no read-only transaction.
        connection.execution_options(isolation_level="REPEATABLE READ", postgresql_readonly=True)
    elif dialect in ("mysql", "mariadb", "oracle"):
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    return connection
