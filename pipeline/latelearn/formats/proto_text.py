"""A `.proto` file's text as a descriptor, for registries that give no other form.

The protobuf library has no parser of its own. This one keeps what decoding needs (messages,
fields, enums and imports), and skips options, services and extensions. Type names are left as
written, for the library to resolve.
"""

import re
from collections import deque
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|-?[\w.]+|\S)""", re.DOTALL
)
_SCALARS = {
    name.removeprefix("TYPE_").lower(): number
    for name, number in Field.Type.items()
    if name not in ("TYPE_GROUP", "TYPE_MESSAGE", "TYPE_ENUM")
}
_LABELS = {"repeated": Field.LABEL_REPEATED}  # a missing required field is merely absent
_SKIPPED = ("option", "reserved", "extensions", "extend", "service", ";")

_Tokens = deque[str]


def parse_proto(text: str) -> Any:
    """Raises ValueError or IndexError if it is not a schema."""
    tokens, file = deque(filter(None, _TOKEN.findall(text))), FileDescriptorProto()
    while tokens:
        match word := tokens.popleft():
            case "syntax":
                file.syntax = _statement(tokens)[-1][1:-1]
            case "package":
                file.package = _statement(tokens)[-1]
            case "import":
                *modifier, path = _statement(tokens)
                if modifier == ["public"]:
                    file.public_dependency.append(len(file.dependency))
                file.dependency.append(path[1:-1])
            case "message":
                _message(tokens, file.message_type.add(name=tokens.popleft()), file.syntax)
            case "enum":
                _enum(tokens, file.enum_type.add(name=tokens.popleft()))
            case _ if word in _SKIPPED:
                tokens.appendleft(word)
                _statement(tokens)
            case _:
                raise ValueError(f"{word!r} is not understood")
    return file


def _statement(tokens: _Tokens) -> list[str]:
    """Takes all up to a semicolon or the end of a block, and gives what is in no brackets."""
    words, depth = [], 0
    while (token := tokens.popleft()) != ";" or depth:
        depth += (token in "{[") - (token in "}]")
        if not depth and token == "}":
            break
        if not depth and token != "]":
            words.append(token)
    return words


def _opens(tokens: _Tokens) -> None:
    if tokens.popleft() != "{":
        raise ValueError("a block has no opening brace")


def _closes(tokens: _Tokens) -> bool:
    """Skips to the next statement that matters, and takes the closing brace if that is next."""
    while tokens[0] in _SKIPPED and tokens[1] != "=":
        _statement(tokens)
    return tokens[0] == "}" and bool(tokens.popleft())


def _message(tokens: _Tokens, message: Any, syntax: str) -> None:
    optional = []
    _opens(tokens)
    while not _closes(tokens):
        word = tokens.popleft() if tokens[2] == "{" else None
        if word == "message":
            _message(tokens, message.nested_type.add(name=tokens.popleft()), syntax)
        elif word == "enum":
            _enum(tokens, message.enum_type.add(name=tokens.popleft()))
        elif word == "oneof":
            message.oneof_decl.add(name=tokens.popleft())
            _opens(tokens)
            while not _closes(tokens):
                _field(_statement(tokens), message).oneof_index = len(message.oneof_decl) - 1
        else:
            field = _field(words := _statement(tokens), message)
            optional += [field] * (words[0] == "optional" and syntax == "proto3")
    for field in optional:  # proto3 gives each a oneof of its own, after the real ones
        field.proto3_optional, field.oneof_index = True, len(message.oneof_decl)
        message.oneof_decl.add(name=f"_{field.name}")


def _field(words: list[str], message: Any) -> Any:
    *before, name, _, number = words
    label, kind = _LABELS.get(before[0], Field.LABEL_OPTIONAL), before[-1]
    if before[:2] == ["map", "<"]:
        label, kind = Field.LABEL_REPEATED, f"{name.title().replace('_', '')}Entry"
        entry = message.nested_type.add(name=kind)
        entry.options.map_entry = True
        _field([before[2], "key", "=", "1"], entry)
        _field([before[4], "value", "=", "2"], entry)
    typed: Any = {"type": _SCALARS[kind]} if kind in _SCALARS else {"type_name": kind}
    return message.field.add(name=name, number=int(number, 0), label=label, **typed)


def _enum(tokens: _Tokens, enum: Any) -> None:
    _opens(tokens)
    while not _closes(tokens):
        name, _, number = _statement(tokens)
        if int(number, 0) not in (value.number for value in enum.value):  # or it is an alias
            enum.value.add(name=name, number=int(number, 0))
