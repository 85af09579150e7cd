"""The one reader of ROS parameter files, for the nodes, replay and the Python API.

ROS passes over a misspelt name, or a section that reaches no node, in silence. A lowered safety
limit would be lost that way, so here each is an error.
"""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher, get_close_matches
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import yaml

from surg_perception.errors import ArgumentError, UserError, one_line
from surg_perception.installation import config_folder
from surg_perception.parameters.nodes import NODE_SETTINGS
from surg_perception.settings import Settings

_PARAMETERS = "ros__parameters"
_ROS_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")
_OUR_NAMES = frozenset(name for kind in NODE_SETTINGS.values() for name in kind.model_fields)
# Another node may well have a `model` or a `topic`, but hardly a `max_flow_l_per_min`.
_DISTINCTIVE_NAMES = frozenset(name for name in _OUR_NAMES if "_" in name) | {"workspace"}
_SettingsType = TypeVar("_SettingsType", bound=Settings)


@dataclass(frozen=True)
class Section:
    pattern: str  # a node's full name, in which `*` is one level and `**` any number
    values: dict[str, Any]  # without the parameters that ROS itself reads

    @property
    def node_name(self) -> str:
        return self.pattern.rpartition("/")[2]

    @property
    def is_for_any_node(self) -> bool:
        return self.node_name in ("*", "**")

    def reaches(self, full_name: str) -> bool:
        wildcards = {"*": r"/\w+", "**": r"(/\w+)*"}
        levels = self.pattern.split("/")[1:]
        expression = "".join(wildcards.get(level, f"/{re.escape(level)}") for level in levels)
        return re.fullmatch(expression, full_name) is not None

    def is_meant_for(self, executable: str) -> bool:
        """Judged by the parameters that it holds, or by a name like the node's."""
        fields = NODE_SETTINGS[executable].model_fields
        held = {_intended_name(name) or name for name in self.values} & fields.keys()
        likeness = SequenceMatcher(None, self.node_name, executable).ratio()
        if held and (self.is_for_any_node or self.node_name in NODE_SETTINGS):
            return True
        return bool(held & _DISTINCTIVE_NAMES) or likeness >= (0.75 if held else 0.85)


def _intended_name(name: str) -> str | None:
    """Our parameter that `name` probably means, though misspelt or nested under another name."""
    last = name.rpartition(".")[2]
    if last.startswith(("max_", "min_")):  # matched more loosely: an ignored limit is dangerous
        longer = sorted(ours for ours in _DISTINCTIVE_NAMES if ours.startswith(f"{last}_"))
        return next(iter(get_close_matches(last, _DISTINCTIVE_NAMES, 1, 0.8) + longer), None)
    return next(iter(get_close_matches(last, _DISTINCTIVE_NAMES, 1, 0.88)), None)


def read_sections(path: Path) -> list[Section]:
    """In the file's order. As in ROS, a section that is written twice counts both times."""
    try:
        return list(_sections(yaml.compose(path.read_bytes(), yaml.SafeLoader), ""))
    except (ValueError, OSError, yaml.YAMLError) as error:
        raise UserError(f"{path}: {one_line(error).removeprefix(f'{path}: ')}") from error


def _sections(tree: yaml.Node | None, name: str) -> Iterator[Section]:
    if not isinstance(tree, yaml.MappingNode):
        raise ValueError(f"expected a node's name, then {_PARAMETERS}, at {name or 'the top'}")
    for key, branch in tree.value:
        if key.value == _PARAMETERS and name:
            if not isinstance(branch, yaml.MappingNode):
                raise ValueError(f"the section `{name}` holds no parameters")
            yield Section(name, {n: v for n, v in _parameters(branch) if not is_ros_parameter(n)})
        else:
            yield from _sections(branch, f"{name}/{str(key.value).strip('/')}")


def _parameters(tree: yaml.MappingNode) -> Iterator[tuple[str, object]]:
    """As in ROS, a nested name is joined with dots."""
    yaml.SafeLoader("").flatten_mapping(tree)  # resolves `<<`
    for key, branch in tree.value:
        if isinstance(branch, yaml.MappingNode):
            yield from ((f"{key.value}.{name}", value) for name, value in _parameters(branch))
        else:
            yield str(key.value), _value(branch)


def _value(node: yaml.Node) -> object:
    if isinstance(node, yaml.SequenceNode):  # launch_ros tags its lists as Python tuples
        return [_value(item) for item in node.value]
    return yaml.SafeLoader("").construct_object(node, deep=True)


def is_ros_parameter(name: str) -> bool:
    return name.split(".")[0] in _ROS_PARAMETERS


def file_values(path: Path, executable: str, full_name: str) -> dict[str, object]:
    """What the file gives to the node `full_name`. Later sections win."""
    sections = read_sections(path)
    values: dict[str, object] = {}
    for section in sections:
        if section.reaches(full_name):
            values |= section_values(section, executable, f"{path}: ")
        elif section.is_meant_for(executable) and not _is_for_another_rig(
            section, sections, executable, full_name
        ):
            name = full_name.rpartition("/")[2]
            raise UserError(
                f"{path}: the section `{section.pattern}` does not reach {full_name}, so its "
                f"{', '.join(section.values)} would be ignored; write `/**/{name}:`"
            )
    return values


def section_values(section: Section, executable: str, where: str = "") -> dict[str, object]:
    """A section for any node may hold other nodes' parameters, but no near miss of ours."""
    fields = NODE_SETTINGS[executable].model_fields
    for name in sorted(section.values.keys() - fields.keys()):
        if not section.is_for_any_node:
            raise UserError(f"{where}{section.node_name} has no parameter {name}{_hint(name)}")
        if name not in _OUR_NAMES and _intended_name(name):
            raise UserError(f"{where}there is no parameter {name}{_hint(name)}")
    return {name: value for name, value in section.values.items() if name in fields}


def _hint(name: str) -> str:
    meant = _intended_name(name) or next(iter(get_close_matches(name, _OUR_NAMES, 1, 0.8)), name)
    return "" if meant == name else f"; did you mean {meant}?"


def _is_for_another_rig(
    stray: Section, sections: list[Section], executable: str, full_name: str
) -> bool:
    """One file may set up several rigs, each under its own namespace or node name."""
    if full_name == f"/{executable}":
        return False
    is_renamed = not full_name.endswith(f"/{executable}")
    has_own_section = any(
        section.reaches(full_name) and not section.reaches(f"/any_rig/{executable}")
        for section in sections
    )
    return has_own_section and (
        is_renamed or stray.is_for_any_node or stray.node_name == executable
    )


def argument_values(arguments: list[str], executable: str, full_name: str) -> dict[str, object]:
    """What a node's `--params-file FILE` and `-p [NODE:]NAME:=VALUE` give it. Later ones win."""
    values: dict[str, object] = {}
    for flag, argument in pairwise(arguments):
        if flag == "--params-file":
            values |= file_values(Path(argument), executable, full_name)
        elif flag in ("-p", "--param"):
            target, _, text = argument.partition(":=")
            node, _, name = target.rpartition(":")
            if is_ros_parameter(name):
                continue
            if name not in _OUR_NAMES and not node:
                raise UserError(f"there is no parameter {name}{_hint(name)}")
            section = Section(f"/**/{node or '*'}", {name: yaml.safe_load(text)})
            if section.reaches(full_name):
                values |= section_values(section, executable)
    return values


def _namespace_in(path: Path) -> str:
    """Without ROS there is no namespace, so the nodes take the one that the file is written for."""
    ours = [s for s in read_sections(path) if any(map(s.is_meant_for, NODE_SETTINGS))]
    spaces = {s.pattern.rpartition("/")[0] for s in ours if s.pattern != "/**"}
    named = {space.replace("/**", "") for space in spaces if not space.startswith("/*")}
    if len(named) > 1:
        listed = ", ".join(sorted(space or "/" for space in named))
        raise UserError(f"{path} is for nodes in several namespaces ({listed}); keep one")
    return (named.pop() if named else "/*" if "/*" in spaces else "").replace("*", "rig")


def read_settings(
    executable: str,
    kind: type[_SettingsType],
    path: Path | str | None,
    overrides: Mapping[str, object],
) -> _SettingsType:
    """What the launch file would give the node. An override of None leaves the files' value."""
    values: dict[str, object] = {}
    for file in filter(None, (config_folder() / "perception.yaml", path)):
        file = Path(file).expanduser()
        values |= file_values(file, executable, f"{_namespace_in(file)}/{executable}")
    for name, value in overrides.items():
        if name not in kind.model_fields:
            raise ArgumentError(f"{executable} has no parameter {name}{_hint(name)}")
        if value is not None:
            values[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    return validated(kind, values)


def validated(kind: type[_SettingsType], values: Mapping[str, object]) -> _SettingsType:
    try:
        return kind.model_validate(values)
    except ValueError as error:
        raise ArgumentError(f"parameter {one_line(error)}") from error
