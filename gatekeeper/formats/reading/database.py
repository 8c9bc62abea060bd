"""A query's result. No message repeats the server's, which can quote a row or the password."""

import os

import pyarrow as pa
import sqlalchemy
from sqlalchemy.exc import ArgumentError, DBAPIError, ResourceClosedError

from gatekeeper.core.errors import InputError
from gatekeeper.core.request import Database
from gatekeeper.formats.reading import read_only, typed
from gatekeeper.formats.reading.cells import Sheet, piece

# By the class of the SQLSTATE, or by SQLite's name for the error.
_REASONS = {
    "22": "a value does not fit an expression",
    "25": "it tries to change the database",
    "42": "its syntax is wrong, or a table or column is unknown or not permitted",
    "SQLITE_READONLY": "it tries to change the database",
}


def read_database(database: Database) -> Sheet:
    with _connect(database.url_env) as connection:
        read_only.require_one_select(database.query, connection.dialect.name)
        # Without parameters, `%` and `:` in the query stay text.
        connection.execution_options(stream_results=True, no_parameters=True)
        try:
            result = connection.exec_driver_sql(database.query.strip().removesuffix(";"))
            names = list(result.keys())
            batches = (
                [
                    piece(pa.array(map(typed.spelled, column), pa.string()))
                    for column in zip(*rows, strict=True)
                ]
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


def _connect(variable: str) -> sqlalchemy.Connection:
    if not (url := os.environ.get(variable)):
        raise InputError(
            f"The environment variable {variable} is not set.",
            "Set it to a SQLAlchemy URL, such as postgresql+psycopg://USER:PASSWORD@HOST/DATABASE.",
        )
    try:
        return read_only.connect(sqlalchemy.make_url(url))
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
