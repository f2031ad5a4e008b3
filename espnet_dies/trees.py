"""Nested configs addressed by dotted paths, such as `encoder_conf.hidden_size`."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from espnet_dies.errors import UserError
from espnet_dies.files import Tree


def with_values(tree: Tree, values: Mapping[str, Any]) -> Tree:
    """A copy of `tree` with each path set. A number in a path indexes a list."""
    result = deepcopy(tree)
    for path, value in values.items():
        node: Any = result
        keys = path.split(".")
        for depth, name in enumerate(keys, 1):
            key: str | int = name
            if isinstance(node, list) and name.isdecimal() and int(name) < len(node):
                key = int(name)
            elif not isinstance(node, dict):
                raise UserError(f"{path}: {'.'.join(keys[: depth - 1])} has no part '{name}'")
            elif node.get(key) is None:
                node[key] = {}
            if depth == len(keys):
                node[key] = deepcopy(value)
            node = node[key]
    return result


def flatten(tree: Tree, prefix: str = "") -> Tree:
    flat: Tree = {}
    for key, value in tree.items():
        if isinstance(value, dict):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def merged(base: Tree, changes: Tree) -> Tree:
    """`base` with `changes`, in which a section changes only the keys that it lists."""
    return base | {
        key: merged(base[key], value)
        if isinstance(value, dict) and isinstance(base.get(key), dict)
        else value
        for key, value in changes.items()
    }
