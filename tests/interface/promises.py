"""Turns each part of the interface into promises: lines of text, each of which must stay true."""

import json
import re
import subprocess
from pathlib import Path

try:
    from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
    from google.protobuf.descriptor_pb2 import FileDescriptorSet
except ImportError:
    Field = FileDescriptorSet = None

# The values of these labels are words of the interface. Those of the others are data.
WORD_LABELS = ("cause", "direction", "opcode", "status")
# Their keys are the causes that have occurred.
COUNTS_BY_CAUSE = (".errors", ".drops")
JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}


def of_api(root):
    """`root` is the folder that has vrnic/v1."""
    files = sorted(str(path.relative_to(root)) for path in root.glob("vrnic/v1/*.proto"))
    command = ("protoc", "--descriptor_set_out=/dev/stdout", *files)
    compiled = subprocess.run(command, cwd=root, check=True, stdout=subprocess.PIPE).stdout
    for file in FileDescriptorSet.FromString(compiled).file:
        yield from _of_types(file.package, file.message_type, file.enum_type)
        for service in file.service:
            for method in service.method:
                takes = "stream " * method.client_streaming + method.input_type[1:]
                gives = "stream " * method.server_streaming + method.output_type[1:]
                yield f"{file.package}.{service.name}.{method.name}({takes}) returns {gives}"


def _of_types(scope, messages, enums):
    for enum in enums:
        for value in enum.value:
            yield f"{scope}.{enum.name}.{value.name} = {value.number}"
    for message in messages:
        name = f"{scope}.{message.name}"
        yield from _of_types(name, message.nested_type, message.enum_type)
        for field in message.field:
            kind = field.type_name[1:] or Field.Type.Name(field.type).removeprefix("TYPE_").lower()
            if field.label == Field.LABEL_REPEATED:
                kind = f"repeated {kind}"
            elif field.proto3_optional:
                kind = f"optional {kind}"
            elif field.HasField("oneof_index"):
                kind = f"{kind} in {message.oneof_decl[field.oneof_index].name}"
            yield f"{name}.{field.name} = {field.number}: {kind}"


def of_completion(script):
    """The commands, options, choices and operands in what `vrnic completion bash` prints."""
    rows = re.findall(r"'(vrnic.*)'\) commands='.*' options='(.*)' operands='(.*)' ;;", script)
    for command, options, operands in rows:
        yield command
        for place, kind in enumerate(operands.split(), 1):
            yield from (f"{command} operand {place}: {word}" for word in kind.split(",") if word)
        for option in options.split():
            name, equals, kind = option.partition("=")
            for word in kind.rstrip(",").split(",") if name != "--help" else ():
                yield f"{command} {name}{equals}{word}"


def of_help(program, text):
    for name, value in re.findall(r"(?m)^  (--[\w-]+)(?: ([A-Z:]+))?", text):
        yield f"{program} {name}={value}" if value else f"{program} {name}"


def of_variables(source):
    """Those that the product reads or sets, and the manual names."""
    manual = "".join(page.read_text() for page in source.glob("docs/*.md"))
    for tree in ("proto", "daemon", "clients"):
        for path in Path(source, tree).rglob("*"):
            if path.suffix in (".cc", ".h"):
                names = re.findall(r'"(VRNIC_[A-Z_]+)"', path.read_text())
                yield from (f"${name}" for name in names if name in manual)


def of_choices(subject, refusal):
    """The words that the refusal of a wrong SPEC offers."""
    for word in refusal.rpartition(" are ")[2].strip().split(", "):
        yield f"{subject}: {word}"


def of_json(command, value, path=""):
    yield f"{command} {path or '.'}: {JSON_TYPES.get(type(value), 'number')}"
    if isinstance(value, list):
        for item in value:
            yield from of_json(command, item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(COUNTS_BY_CAUSE):
        for key, item in value.items():
            yield from of_json(command, item, f"{path}.{key}")


def of_trace(text):
    for record in map(json.loads, text.splitlines()):
        yield from of_json(f"trace ({record['kind']})", record)


def of_metrics(text):
    """A series names all its labels at once, since one more would change what queries join."""
    for name, kind in re.findall(r"(?m)^# TYPE (\w+) (\w+)", text):
        yield f"{name}: {kind}"
    for name, inside in re.findall(r"(?m)^(\w+){(.*)} ", text):
        labels = dict(re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', inside))
        yield f"{name}{{{','.join(sorted(labels))}}}"
        if name.startswith("vrnic_device_"):  # A device has every word, whatever has occurred.
            yield from (f"{name} {key}={labels[key]}" for key in WORD_LABELS if key in labels)
