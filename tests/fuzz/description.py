"""The API's OpenAPI description: what it says may be sent, and whether an answer keeps to it."""

import json
from typing import NamedTuple

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

_DEEPEST = 5


class Operation(NamedTuple):
    method: str
    path: str
    details: dict


class Description:
    def __init__(self, document):
        self.document = document
        self.operations = {
            f"{method.upper()} {path}": Operation(method.upper(), path, details)
            for path, methods in document["paths"].items()
            for method, details in methods.items()
        }
        self._validator = Draft202012Validator(document)

    def example(self, schema, chance, texts, name, depth=0):
        """A value of this schema, near its bounds. `texts` gives a string for a key's name."""
        if "$ref" in schema:
            schema = self.document["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
        if choices := schema.get("oneOf") or schema.get("anyOf"):
            return self.example(chance.choice(choices), chance, texts, name, depth)
        if "enum" in schema:
            return chance.choice(schema["enum"])

        def inner(part, key=name):
            return self.example(part, chance, texts, key, depth + 1)

        some = range(chance.choice((0, 1, 1, 2)) if depth < _DEEPEST else 0)
        match schema.get("type"):
            case "object" if "properties" in schema:
                keys = schema["properties"].items()
                wanted = {
                    *schema.get("required", ()),
                    *(k for k, _ in keys if chance.random() < 0.2),
                }
                return {key: inner(part, key) for key, part in keys if key in wanted}
            case "object":
                return {
                    texts(f"{name} key"): inner(schema.get("additionalProperties", {}))
                    for _ in some
                }
            case "array":
                return [
                    inner(part)
                    for part in schema.get("prefixItems") or [schema["items"] for _ in some]
                ]
            case "integer" | "number":
                return chance.choice(
                    (schema.get("minimum", -1), 1, 2, schema.get("maximum", 2**64))
                )
            case "boolean":
                return chance.random() < 0.5
            case "null":
                return None
        return texts(name)

    def breach(self, operation, reply):
        """How an answer departs from it, if it does."""
        described = operation.details["responses"].get(str(reply.status))
        if described is None:
            return f"the status {reply.status} is not described"
        kinds = {name.partition(";")[0]: one for name, one in described.get("content", {}).items()}
        kind = reply.headers.get_content_type()
        if not kinds:
            return None
        if kind not in kinds:
            return f"the type {kind} is not described"
        if kind == "application/json":
            validator = self._validator.evolve(schema=kinds[kind]["schema"])
            if error := best_match(validator.iter_errors(json.loads(reply.body))):
                return f"it fails {'/'.join(map(str, error.absolute_schema_path))}"
        return None
