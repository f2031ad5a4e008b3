"""Reading files that people edit, and writing files that survive a kill."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import yaml

from espnet_dies.errors import UserError

type Tree = dict[str, Any]

MAX_YAML_BYTES = 16 << 20
MAX_YAML_VALUES = 1_000_000


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """`path` appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def digest(path: Path, length: int = 16) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:length]


def user_path(text: str | Path) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111  # pathlib's raises on an unknown user.


def read_text(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}:{line}: not UTF-8; save the file as UTF-8") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}; check the path") from None
    if "\0" in text:
        raise UserError(f"{path}: holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    return text


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}:{error.lineno}: damaged; restore it from a backup") from None


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := str(key.value)) in seen:
                problem = f"'{name}' is given twice; keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# YAML 1.1 reads 1e-3 as text. The dumper must know too, to quote a token spelt that way.
for _resolver in (_Loader, _Dumper):
    _resolver.add_implicit_resolver(
        "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), None
    )


def _expands_too_far(root: yaml.Node) -> bool:
    """Aliases let a small file stand for a huge or endless one."""
    pending, seen = [root], 0
    while pending and seen <= MAX_YAML_VALUES:
        node = pending.pop()
        if isinstance(node, yaml.CollectionNode):
            seen += len(node.value)
            for item in node.value:
                pending += item if isinstance(item, tuple) else [item]
    return seen > MAX_YAML_VALUES


def parse_yaml(text: str, source: object) -> Any:
    try:
        loader = _Loader(text)
        if (node := loader.get_single_node()) is None:
            return None
        if _expands_too_far(node):
            raise UserError(f"{source}: expands to over {MAX_YAML_VALUES:,} values; shorten it")
        return loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        remedy = "; use spaces, not tabs" if "\\t" in str(error.problem) else ""
        remedy += "; the file has non-breaking spaces, so retype them" * ("\xa0" in text)
        raise UserError(f"{source}{line}: not valid YAML: {error.problem}{remedy}") from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise UserError(f"{source}: not valid YAML: {error}") from None


def read_yaml(path: Path) -> Tree:
    if path.is_file() and path.stat().st_size > MAX_YAML_BYTES:
        raise UserError(f"{path}: over the {MAX_YAML_BYTES >> 20} MiB limit; is it a config?")
    tree = parse_yaml(read_text(path), path)
    if not isinstance(tree, dict):
        raise UserError(f"{path}: expected lines of 'key: value'")
    return {str(key): value for key, value in tree.items()}


def write_yaml(path: Path, tree: Tree) -> None:
    write(path, yaml.dump(tree, Dumper=_Dumper, allow_unicode=True, sort_keys=False))
