"""The lines of a properties file, in librdkafka's dialect or in Java's."""

import re
from pathlib import Path

from latelearn.errors import SettingsError

_MOST_CHARACTERS = 1 << 20
_SETTING = re.compile(r"([a-z][a-z0-9_]*(?:\.[a-z0-9_]+)*)\s*[=:]\s*(.*)")
_NO_SETTING = re.compile(r"|[#!;].*|\[[\w -]+\]")  # the last is the heading of an .ini file
# A backslash escapes in Java's dialect. In librdkafka's it is a part of a password or a path.
_SIGN_OF_JAVA = re.compile(
    r"^\s*(sasl\.jaas\.config|(schema\.registry\.)?ssl\.\w+store\.type)|\\:\d|,\s*\\$", re.M
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}


def read_properties(path: Path) -> list[tuple[str, str]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_CHARACTERS + 1)
    except OSError as error:
        raise SettingsError(f"cannot read it: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError("it is not UTF-8 text: save it as that") from None
    if len(text) > _MOST_CHARACTERS:
        raise SettingsError("it is over 1 MiB, so it is no properties file")
    is_java = bool(_SIGN_OF_JAVA.search(text))
    properties, lines = [], enumerate(map(str.strip, text.split("\n")), 1)
    for number, line in lines:
        if _NO_SETTING.fullmatch(line):
            continue
        while is_java and (len(line) - len(line.rstrip("\\"))) % 2:
            line = line[:-1] + next(lines, (0, ""))[1]
        if not (setting := _SETTING.fullmatch(line)):
            raise SettingsError(
                f"line {number} is not a setting such as bootstrap.servers=host:9092"
            )
        name, value = setting.groups()
        if re.fullmatch(r"""(["']).*\1,?""", value):
            raise SettingsError(f"the quotes around {name} would be a part of it: take them away")
        if re.search(r"\s#", value) and name != "sasl.jaas.config":
            raise SettingsError(f"the comment after {name} would be a part of it: give it a line")
        properties.append((name, _ESCAPE.sub(_unescaped, value) if is_java else value))
    return properties


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
