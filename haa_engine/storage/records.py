"""Reading and writing versioned records.

A record is a JSON object whose first key is "format". Release 0.5.0 wrote no version, so a file without that key is
passed to the record type's `migrate_unversioned`. Migration happens in memory: reading never modifies a file.
"""

import json
import logging
import re
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..runtime.filesystem import replace_file
from .errors import RecordFormatError

logger = logging.getLogger(__name__)

VERSIONED_PREFIX = re.compile(rb'\s*\{\s*"format"')


class Record(BaseModel):
    """The base class of stored records. Field names are part of the format, so a change needs a new version."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    FORMAT_VERSION: ClassVar[int] = 1

    @classmethod
    def migrate_unversioned(cls, content: bytes) -> dict[str, Any]:
        """Return a file of release 0.5.0 as the fields of format 1, or raise ValueError if it is not one."""
        raise ValueError("it has no format version")

    @classmethod
    def migrate_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Convert the fields of an earlier format. By default, every field that was added since has a default."""
        return fields

    @classmethod
    def decode(cls, content: bytes) -> Self:
        """Parse the content of a record file.

        Raises:
            RecordFormatError: The content is corrupt, or its format version is not supported.
        """
        try:
            if not VERSIONED_PREFIX.match(content):
                return cls.model_validate(cls.migrate_fields(cls.migrate_unversioned(content)))
            fields = json.loads(content)
            version = fields.pop("format")
            if version not in range(1, cls.FORMAT_VERSION + 1):
                raise RecordFormatError(f"its format is {version}, expected {cls.FORMAT_VERSION}", version=version)
            return cls.model_validate(fields if version == cls.FORMAT_VERSION else cls.migrate_fields(fields))
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
            raise RecordFormatError("; ".join(problems)) from error
        except ValueError as error:
            raise RecordFormatError(str(error)) from error

    def encode(self) -> bytes:
        """Return the content of the record's file."""
        # pydantic's JSON encoder rejects the lone surrogates that represent undecodable bytes in a path.
        return json.dumps({"format": self.FORMAT_VERSION, **self.model_dump()}).encode()


def read_record[R: Record](path: Path, record_type: type[R]) -> R | None:
    """Return the record at `path`, or None if there is none.

    A file that exists but cannot be read is left in place, logged as a warning, and also gives None.
    """
    try:
        return record_type.decode(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, RecordFormatError) as error:
        logger.warning("Cannot read the record %s: %s", path, error)
        return None


def write_record(path: Path, record: Record) -> None:
    """Create or replace the record at `path` atomically.

    Raises:
        FileAccessError: The file cannot be written.
    """
    replace_file(path, record.encode())


def list_record_paths(directory: Path) -> list[Path]:
    """Return the sorted files of a directory, which need not exist, without the partial files of writes in progress."""
    return sorted(directory.glob("[!.]*"))
