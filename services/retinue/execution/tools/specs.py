"""The argument schemas of the built-in tools."""

import json
from typing import Any

MAX_PATH_CHARACTERS = 4096
MAX_PATTERN_CHARACTERS = 1000

FILE_PATH = {
    "type": "string",
    "minLength": 1,
    "maxLength": MAX_PATH_CHARACTERS,
    "description": "The file, relative to the workspace.",
}


def arguments_schema(*required: str, **properties: dict[str, Any]) -> str:
    return json.dumps(
        {"type": "object", "properties": properties, "required": required, "additionalProperties": False}
    )
