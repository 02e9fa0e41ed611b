"""YAML as people type it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from curation.config.messages import Location, dotted
from curation.errors import InputError

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
"""Counted with aliases expanded."""


class _Loader(yaml.SafeLoader):
    """Leaves values as text for the models to convert, or `off` and `007` would change."""

    yaml_implicit_resolvers = {
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass(frozen=True)
class YamlFile:
    path: Path
    content: Any
    root: yaml.Node | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(
                    f"{path} is over the limit of {MAX_BYTES >> 20} MiB for a catalog."
                )
            loader = _Loader(path.read_bytes())
            if (root := loader.get_single_node()) is None:
                return cls(path, {})
            _check_keys(path, root)
            return cls(path, _without_blanks(loader.construct_document(root)), root)
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else "?"
            raise InputError(
                f"{path}, line {line}: {error.problem}. Indent with spaces, and quote a value "
                "that holds ': ' or starts with '*'."
            ) from None
        except yaml.YAMLError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except RecursionError:
            raise InputError(f"{path} is nested too deeply to be a catalog.") from None

    def place(self, location: Location) -> str:
        """The file, the line and the keys that lead to a value."""
        _, line = self._find(location)
        return f"{self.path}{line}" + (f", {dotted(location)}" if location else "")

    def blanks(self, location: Location) -> list[str]:
        """The keys of a mapping that have nothing after them, which `content` leaves out."""
        node, _ = self._find(location)
        pairs = node.value if isinstance(node, yaml.MappingNode) else []
        return [key.value for key, value in pairs if value.value == ""]

    def _find(self, location: Location) -> tuple[yaml.Node | None, str]:
        """The node at a location if there is one, and the line of the last key on the way."""
        node, line = self.root, ""
        for step in location:
            pairs = node.value if isinstance(node, yaml.MappingNode) else []
            found = [pair for pair in pairs if pair[0].value in (step, str(step).replace("_", "-"))]
            if not found:
                return None, line
            node, line = found[-1][1], f", line {found[-1][0].start_mark.line + 1}"
        return node, line


def _check_keys(path: Path, root: yaml.Node) -> None:
    """YAML lets a repeated key replace the first, which could drop a reference unnoticed."""
    nodes = [root]
    for node in nodes:
        if len(nodes) > MAX_VALUES:
            raise InputError(f"{path} holds more than {MAX_VALUES:,} values, aliases included.")
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    line = key.start_mark.line + 1
                    raise InputError(
                        f"{path}, line {line}: '{key.value}' is given twice. Keep one."
                    )
                seen.add(key.value if isinstance(key, yaml.ScalarNode) else None)
                nodes.append(value)


def _without_blanks(value: Any) -> Any:
    """A key with nothing after it counts as absent."""
    if isinstance(value, dict):
        return {key: _without_blanks(each) for key, each in value.items() if each is not None}
    return value
