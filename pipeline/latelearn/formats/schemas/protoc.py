"""A registry's Protobuf schemas as descriptors, by the protoc of grpcio-tools."""

import base64
import re
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import grpc_tools  # noqa: F401  (so that its absence is an ImportError)
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.types import decimal_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.type import date_pb2

_OWN = "latelearn-record.proto"
_SECONDS = 30
# Registries leave these out of a schema's references, as they do Google's files.
_META = "confluent/meta.proto"
_CONFLUENTS = {
    _META: meta_pb2.DESCRIPTOR,
    "confluent/type/decimal.proto": decimal_pb2.Decimal.DESCRIPTOR.file,  # type: ignore[attr-defined]
}
_BASE64 = re.compile(r"[\w+/]+=*")
# Confluent's registry writes out the entries of maps with this option, which protoc refuses.
# Another option, which has no effect in Python, marks them until protoc is done.
_MAP_ENTRY = re.compile(r"\boption\s+map_entry(?=\s*=)")
_MARK = "no_standard_descriptor_accessor"


def compiled(schema: str, references: Mapping[str, str]) -> list[Any]:
    """Each file after those that it imports. Raises ValueError if protoc refuses them.

    A schema is text, or a descriptor in base64 if it was registered as one.
    """
    texts, ready = {}, {name: file.serialized_pb for name, file in _CONFLUENTS.items()}
    for name, source in {**references, _OWN: schema}.items():
        if _BASE64.fullmatch(source):
            ready[name] = base64.b64decode(source)
        else:
            texts[name] = _for_protoc(source)
    given = FileDescriptorSet()
    for name, serialized in ready.items():
        given.file.add().ParseFromString(serialized)
        given.file[-1].name = name
    files = list(FileDescriptorSet.FromString(_protoc(texts, given.SerializeToString())).file)
    for file in files:
        for message in file.message_type if file.name in texts else ():
            _number_as_confluent_does(message)
    return files


def _protoc(texts: Mapping[str, str], descriptors: bytes) -> bytes:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch).resolve()
        for name, text in texts.items():
            if not (path := (folder / name).resolve()).is_relative_to(folder):
                raise ValueError(f"a reference cannot be named {name!r}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, "utf-8")
        (folder / "given").write_bytes(descriptors)
        flags = ["-I.", f"-Igoogle={Path(date_pb2.__file__).parents[1]}", "--include_imports"]
        flags += ["--descriptor_set_in=given", "--descriptor_set_out=found", _OWN]
        # With -P, a reference whose name ends in .py is not taken for a module.
        command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *flags]
        run = subprocess.run(command, cwd=folder, capture_output=True, timeout=_SECONDS)
        if run.returncode:
            raise ValueError(run.stderr.decode(errors="replace")[-500:].strip())
        return (folder / "found").read_bytes()


def _for_protoc(text: str) -> str:
    if "(confluent." in text and _META not in text:  # as Kafka Connect writes it
        text += f'\nimport "{_META}";'
    return _MAP_ENTRY.sub(f"option {_MARK}", text)


def _number_as_confluent_does(message: Any) -> None:
    """It counts the messages that the text declares, and so not those that `map<>` implies."""
    message.nested_type.sort(key=lambda inner: inner.options.map_entry)
    for inner in message.nested_type:
        if getattr(inner.options, _MARK) and [f.name for f in inner.field] == ["key", "value"]:
            inner.options.map_entry = True
        _number_as_confluent_does(inner)
