"""A TOML file with one list of tables, such as steps. A mistake is named with its line."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stormlens.archive.storage import PathLike, local_path, read_small_file
from stormlens.errors import UsageError

LARGEST_FILE_BYTES = 1 << 20


@dataclass(frozen=True)
class TomlFile:
    """Sections are numbered as the list's tables are, with 0 for the top of the file."""

    path: Path
    content: bytes
    document: dict[str, Any]
    noun: str
    """Of one table. The list is named by its plural."""

    def mistake(self, section: int, key: str, message: str) -> UsageError:
        line = self._line_of(section, key)
        places = (self.path, line and f"line {line}", section and f"{self.noun} {section}")
        return UsageError(f"{', '.join(str(place) for place in places if place)}: {message}")

    def _line_of(self, section: int, key: str) -> int:
        """tomllib keeps no positions. Without the key, this is the line that starts the section."""
        name = rf"[\"']?{re.escape(key)}[\"']?\s*"
        assignment, table = re.compile(rf"\s*{name}[=.]"), re.compile(rf"\s*\[+\s*{name}[\].]")
        section_start = re.compile(rf"\s*\[\[\s*{self.noun}s\s*\]\]")
        current = heading = 0
        for number, line in enumerate(self.content.decode("utf-8-sig").split("\n"), 1):
            if section_start.match(line):
                current += 1
                heading = number if current == section else heading
            elif key and (table.match(line) or (current == section and assignment.match(line))):
                return number
        return heading


def read_toml(file: PathLike, kind: str, noun: str) -> TomlFile:
    """`kind` is what it should be, such as "a job file"."""
    path = local_path(file)
    content = read_small_file(path, kind, LARGEST_FILE_BYTES)
    try:
        text = content.decode("utf-8-sig")
        return TomlFile(path, content, tomllib.loads(text), noun)
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_hint(text, str(error))}") from None


def _hint(text: str, message: str) -> str:
    place = re.search(r"line (\d+)", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    if "\0" in text:
        return " Save it as UTF-8."
    if "\r" in line.rstrip("\r"):
        return " Save it with Unix or Windows line endings."
    if odd := re.search(r"[^\t\r\n -~]", re.sub(r'"[^"]*"|#.*', "", line)):
        return f" It has the character {odd[0]!a}; type plain quotes and spaces."
    if "Invalid statement" in message:
        return f" {line.strip()[:40]!r} is neither a key, a heading nor a # comment."
    if "\\" in line:
        return " Write a path with /, or put it in single quotes."
    return " Text needs quotes." * ("Invalid value" in message or "Expected newline" in message)
