"""YAML files as `Agent` messages. Each value is read as the type of the field that it is for."""

import json
import math
import operator
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from google.protobuf.message import Message

from retinue.api.sessions.v1.agents_pb2 import Agent
from retinue.api.sessions.v1.definitions_pb2 import DefinitionFile, DefinitionProblem
from retinue.core.definitions import forms, yaml_values
from retinue.core.definitions.documents import MAX_PROBLEMS, Document
from retinue.core.definitions.flaws import FieldPath, Flaw, nearest, quoted, unknown
from retinue.core.definitions.forms import Field, MessageType
from retinue.core.definitions.yaml_values import Budget, Value, YamlError

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def read(
    files: Iterable[DefinitionFile], checks_rules: bool = True
) -> tuple[list[Document], list[DefinitionProblem]]:
    """Parse the files. The documents are complete only if the list of problems is empty.

    Without `checks_rules`, the validation rules in the protos are left to the caller.
    """
    documents: list[Document] = []
    return documents, list(islice(_read_into(documents, files, checks_rules), MAX_PROBLEMS))


def attachments_named(text: str) -> set[str]:
    """The files that a definition's `knowledge` names. Errors are ignored here; `read` reports them."""
    documents, _ = read([DefinitionFile(text=text)])
    return {each.file for document in documents for each in document.agent.knowledge if each.file}


def read_value(message: Message, value: Value, lines: dict[FieldPath, int]) -> list[Flaw]:
    """Fill `message` from a YAML value, and note the line of each field in `lines`."""
    return list(islice(_Reader(lines).message(message, value, ()), MAX_PROBLEMS))


def rule_flaws(checked: Message) -> Iterator[Flaw]:
    """Violations of the validation rules in the protos."""
    # Imported only here, since it adds 20 MB to a child process.
    import protovalidate

    for violation in protovalidate.collect_violations(checked):
        path: list[str | int] = []
        holder: Any = checked.DESCRIPTOR
        message = violation.proto.message.replace("must be at least 1 characters", "must not be empty")
        for step in violation.proto.field.elements if violation.proto.field else ():
            if choice := holder.oneofs_by_name.get(step.field_name):
                message = f"give one of: {', '.join(map(forms.key_of, choice.fields))}"
                break
            path += [step.field_name, *([step.subscript.value] if step.subscript else [])]
            holder = holder.fields_by_name[step.field_name].message_type
        yield Flaw(tuple(path), message)


def _read_into(
    documents: list[Document], files: Iterable[DefinitionFile], checks_rules: bool
) -> Iterator[DefinitionProblem]:
    budget = Budget()
    for file in files:
        earlier = len(documents)
        try:
            for value in yaml_values.documents(file.text, budget):
                documents.append(document := Document(Agent(), file.name))
                flaws = _flaws(document, value, file.attachments, budget)
                if checks_rules and len(flaws) < MAX_PROBLEMS:
                    broken = (each for each in rule_flaws(document.agent) if _is_new(each, flaws, document))
                    document.broken_rules = list(islice(broken, MAX_PROBLEMS))
                yield from map(document.problem, flaws + document.broken_rules)
            if len(documents) == earlier:
                raise YamlError(1, "the file holds no definition")
        except YamlError as error:
            yield DefinitionProblem(file=file.name, line=error.line, message=error.message)
            if budget.is_exceeded:
                return


def _flaws(document: Document, value: Value, attachments: Mapping[str, str], budget: Budget) -> list[Flaw]:
    flaws = read_value(document.agent, value, document.lines)
    return flaws or list(_attach(document, attachments, budget))


def _is_new(broken_rule: Flaw, unread: list[Flaw], document: Document) -> bool:
    """A field that could not be read breaks rules too: its own, its holders', and those of its list."""
    if unread and broken_rule.path not in document.lines:
        return False
    places = (path[:-1] if path and isinstance(path[-1], int) else path for path, _ in unread)
    return all(any(map(operator.ne, place, broken_rule.path)) for place in places)


def _attach(document: Document, attachments: Mapping[str, str], budget: Budget) -> Iterator[Flaw]:
    for position, each in enumerate(document.agent.knowledge):
        at = ("knowledge", position, "file")
        if not each.HasField("file"):
            continue
        if each.file in attachments:
            text = attachments[each.file]
            budget.spend(document.lines[at], len(text))
            each.title = each.title or posixpath.basename(each.file)
            each.text = yaml_values.normalize_text(text)
        else:
            yield Flaw(at, f"there is no file {quoted(each.file)} in or below the definition's folder")


class _BadValue(Exception):
    """A value that its field cannot take."""


class _Reader:
    def __init__(self, lines: dict[FieldPath, int]) -> None:
        self._lines = lines

    def message(self, message: Message, value: Value, at: FieldPath) -> Iterator[Flaw]:
        self._lines[at] = value.line
        message.SetInParent()
        kind = message.DESCRIPTOR
        if isinstance(value.content, dict):
            for key, member in value.content.items():
                yield from self._member(message, key, member, at)
        elif field := forms.shorthand_of(kind):
            yield from self._field(message, field, value, at)
        else:
            example = next(iter(forms.keys_of(kind)))
            yield Flaw(at, f"expected fields, such as `{example}: …`, and found {_describe_value(value)}")

    def _member(self, message: Message, key: str, value: Value, at: FieldPath) -> Iterator[Flaw]:
        if key not in (keys := forms.keys_of(message.DESCRIPTOR)):
            self._lines[*at, key] = value.line
            yield Flaw((*at, key), _unknown_field(key, message.DESCRIPTOR))
            return
        *holders, field = keys[key]
        for holder in holders:
            message, at = getattr(message, holder.name), (*at, holder.name)
            self._lines.setdefault(at, value.line)
        yield from self._field(message, field, value, at)

    def _field(self, message: Message, field: Field, value: Value, at: FieldPath) -> Iterator[Flaw]:
        at = (*at, field.name)
        self._lines[at] = value.line
        form, current = forms.form_of(field), getattr(message, field.name)
        if field.containing_oneof and (already_set := message.WhichOneof(field.containing_oneof.name)):
            yield Flaw(at, f"give either this or `{already_set}`, not both")
        elif value.is_null:
            empty = "[]" if _takes_list(field) else "{}" if field.message_type else '""'
            yield Flaw(at, f"this has no value; remove it, or write {empty} if you mean an empty one")
        elif forms.is_map(field):
            yield from self._map(current, field, value, at)
        elif field.is_repeated:
            listed = (
                Value(value.line, [value]) if form.one_or_many and isinstance(value.content, str) else value
            )
            yield from self._list(current, field, listed, at)
        elif field.message_type:
            yield from self.message(current, value, at)
        else:
            try:
                setattr(message, field.name, _scalar(field, value))
            except _BadValue as error:
                yield Flaw(at, str(error))

    def _list(self, items: Any, field: Field, value: Value, at: FieldPath) -> Iterator[Flaw]:
        if not isinstance(value.content, list):
            yield Flaw(at, f"expected a list, such as [a, b], and found {_describe_value(value)}")
            return
        for position, item in enumerate(value.content):
            self._lines[*at, position] = item.line
            if field.message_type:
                yield from self.message(items.add(), item, (*at, position))
                continue
            try:
                items.append(_scalar(field, item))
            except _BadValue as error:
                yield Flaw((*at, position), str(error))

    def _map(self, entries: Any, field: Field, value: Value, at: FieldPath) -> Iterator[Flaw]:
        if not isinstance(value.content, dict):
            yield Flaw(at, f"expected a mapping, such as {{a: b}}, and found {_describe_value(value)}")
            return
        for key, item in value.content.items():
            self._lines[*at, key] = item.line
            try:
                entries[key] = _scalar(field.message_type.fields_by_name["value"], item)
            except _BadValue as error:
                yield Flaw((*at, key), str(error))


def _takes_list(field: Field) -> bool:
    inner = field.message_type and forms.shorthand_of(field.message_type)
    return not forms.is_map(field) and bool(field.is_repeated or (inner and inner.is_repeated))


def _scalar(field: Field, value: Value) -> Any:
    if forms.form_of(field).json:
        return json.dumps(_json(value), ensure_ascii=False)
    text = value.content if isinstance(value.content, str) and not value.is_null else None
    word = (text or "").lower().replace("-", "_")
    match field.type:
        case field.TYPE_STRING if text is not None:
            return text
        case field.TYPE_BOOL if word in _BOOLEANS:
            return _BOOLEANS[word]
        case field.TYPE_INT32 if text and forms.INTEGER.match(text) and abs(int(text)) < 2**31:
            return int(text)
        case field.TYPE_DOUBLE if text and forms.NUMBER.match(text):
            return float(text)
        case field.TYPE_ENUM if text is not None:
            if word not in (words := forms.words_of(field)):
                raise _BadValue(f"{quoted(text)} is not one of: {', '.join(words)}")
            return words[word]
    wanted = {
        field.TYPE_STRING: "text (in quotes, if it holds a colon or starts with a bracket)",
        field.TYPE_BOOL: "true or false",
        field.TYPE_INT32: "a whole number of up to nine digits, such as 4096",
        field.TYPE_DOUBLE: "a number, such as 30 or 0.5",
        field.TYPE_ENUM: "a word",
    }
    raise _BadValue(f"expected {wanted[field.type]}, and found {_describe_value(value)}")


def _json(value: Value) -> Any:
    """By YAML 1.2, in which `no` and `on` are words."""
    content = value.content
    if isinstance(content, dict):
        return {key: _json(each) for key, each in content.items()}
    if isinstance(content, list):
        return list(map(_json, content))
    if value.is_null:
        return None
    if value.is_unquoted and content in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return content.lower() == "true"
    if value.is_unquoted and forms.INTEGER.match(content):
        return int(content)
    if value.is_unquoted and forms.NUMBER.match(content) and math.isfinite(float(content)):
        return float(content)
    return content


def _describe_value(value: Value) -> str:
    if isinstance(value.content, str):
        return "nothing" if value.is_null else quoted(value.content)
    return "a list" if isinstance(value.content, list) else "a mapping"


def _unknown_field(key: str, kind: MessageType) -> str:
    keys = forms.keys_of(kind)
    if field := kind.fields_by_name.get(key):
        if forms.form_of(field).assigned:
            return f"{key} is set by Retinue; remove it"
        if forms.form_of(field).inline:
            return f"write {', '.join(forms.keys_of(field.message_type))} here, without `{key}`"
        return f"write this as `{forms.key_of(field)}`"
    nested = {
        inner: outer
        for outer, (*_, field) in reversed(keys.items())
        if field.message_type and not field.is_repeated and not forms.shorthand_of(field.message_type)
        for inner in forms.keys_of(field.message_type)
        if inner not in keys
    }
    if (close := nearest(key, [*keys, *nested])) in nested:
        return f"unknown field {quoted(key)}; did you mean {quoted(close)}, under `{nested[close]}`?"
    return unknown("field", key, keys)
