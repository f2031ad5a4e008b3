"""Pydantic's findings, as lines that name the key and the remedy."""

from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from espnet_dies.errors import UserError, suggest


def key_and_text(override: str, example: str) -> tuple[str, str]:
    key, equals, text = override.partition("=")
    if not (key and equals):
        raise UserError(f"'{override}': an override is written key=value, such as {example}")
    return key, text


def _fields_at(kind: Any, place: tuple[int | str, ...]) -> list[str]:
    for key in place:
        is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
        kind = kind.model_fields[key].annotation if is_model else get_args(kind)[-1]
    return list(kind.model_fields)


def validate[M: BaseModel](kind: type[M], tree: object, source: object, prefix: str = "") -> M:
    try:
        return kind.model_validate(tree)
    except ValidationError as failure:
        problems = []
        for error in failure.errors():
            place, message = error["loc"], error["msg"].removeprefix("Value error, ")
            if error["type"] == "extra_forbidden":
                message = f"unknown key; {suggest(str(place[-1]), _fields_at(kind, place[:-1]))}"
            elif error["type"] == "missing":
                message = "missing; add it"
            elif error["type"] != "value_error":
                message = f"{message.removeprefix('Input ')}, not {error['input']!r:.60}"
            key = prefix + ".".join(map(str, place))
            problems.append(": ".join(filter(None, (str(source), key, message))))
        raise UserError(*problems) from None
