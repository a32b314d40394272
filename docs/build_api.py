"""Writes api.md from the docstrings. With --check, fails if that would change it.

It parses the source and imports nothing, so no version of a dependency can alter the page.
"""

import ast
import functools
import re
import sys
import textwrap
from collections.abc import Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

PAGE = Path(__file__).resolve().with_name("api.md")
FOLDERS = {"spinn_keras": "spinn_keras", "spinn_tuning": "tuning"}
MODULES = (
    "spinn_keras",
    "spinn_keras.plots",
    "spinn_keras.report",
    "spinn_keras.datasets",
    "spinn_tuning",
)
# What other folders of the package call, and users do not.
INTERNAL = {
    "RaySettings",
    "Search",
    "family",
    "fit_as",
    "fit_prepared",
    "named",
    "prepare",
    "running",
}
HEAD = """# API reference

`make docs` builds this page from the docstrings. Methods that come from Keras, KerasTuner or
scikit-learn are documented there."""


class Definition(NamedTuple):
    module: str
    node: ast.ClassDef | ast.FunctionDef


def file_of(module: str) -> Path:
    root, *parts = module.split(".")
    path = PAGE.parent.parent.joinpath(FOLDERS[root], *parts)
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


@functools.cache
def parsed(module: str) -> ast.Module:
    return ast.parse(file_of(module).read_text(encoding="utf-8"))


def find(module: str, name: str) -> Definition | None:
    """The class or function that `name` is in `module`, unless another project defines it."""
    if module.partition(".")[0] not in FOLDERS:
        return None
    package = module if file_of(module).stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(parsed(module)):
        if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.col_offset == 0:
            if node.name == name:
                return Definition(module, node)
        elif isinstance(node, ast.ImportFrom) and name in [alias.name for alias in node.names]:
            return find(resolve_name("." * node.level + (node.module or ""), package), name)
    return None


def public(module: str) -> list[Definition]:
    body = parsed(module).body
    names = [n.name for n in body if isinstance(n, ast.ClassDef | ast.FunctionDef)]
    for node in body:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            names = ast.literal_eval(node.value)
    names = [n for n in names if not n.startswith("_") and f"{module}.{n}" not in MODULES]
    return [find(module, n) or sys.exit(f"{module} does not import {n}.") for n in names]


def related(entry: Definition) -> list[Definition]:
    """Our own classes that a class inherits from, or that a function returns."""
    module, node = entry
    named = node.bases if isinstance(node, ast.ClassDef) else filter(None, [node.returns])
    words = [word for each in named for word in re.findall(r"\w+", ast.unparse(each))]
    found = filter(None, (find(module, word) for word in words))
    return [each for each in found if isinstance(each.node, ast.ClassDef)]


def shown(entries: list[Definition]) -> list[Definition]:
    return [entry for entry in entries if entry.node.name not in INTERNAL]


def parameters(function: ast.FunctionDef) -> list[str]:
    """Without annotations, whose aliases mean nothing outside the source."""
    given = function.args

    def spelled(argument: ast.arg, default: ast.expr | None) -> str:
        return f"{argument.arg}={ast.unparse(default)}" if default else argument.arg

    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    listed = [each for each in map(spelled, positional, defaults) if each not in ("self", "cls")]
    if given.vararg or given.kwonlyargs:
        listed.append(f"*{given.vararg.arg if given.vararg else ''}")
    listed += map(spelled, given.kwonlyargs, given.kw_defaults)
    return listed + ([f"**{given.kwarg.arg}"] if given.kwarg else [])


def decorators(node: ast.ClassDef | ast.FunctionDef) -> str:
    return " ".join(map(ast.unparse, node.decorator_list))


def fields(entry: Definition) -> dict[str, str]:
    """Those of a dataclass, by name, after those of the dataclasses that it directly extends."""
    if "dataclass" not in decorators(entry.node):
        return {}
    found: dict[str, str] = {}
    for base in related(entry):
        found |= fields(base)
    for member in entry.node.body:
        if isinstance(member, ast.AnnAssign):
            parts = filter(None, (member.target, member.value))
            found[ast.unparse(member.target)] = "=".join(map(ast.unparse, parts))
    return found


def constructor(entry: Definition) -> list[str]:
    """The parameters of a class's own `__init__`, or its fields if it is a dataclass."""
    for member in entry.node.body:
        if isinstance(member, ast.FunctionDef) and member.name == "__init__":
            return parameters(member)
    listed = list(fields(entry).values())
    return ["*", *listed] if "kw_only=True" in decorators(entry.node) else listed


def signature(name: str, listed: list[str]) -> str:
    call = f"{name}({', '.join(listed)})"
    lines = textwrap.fill(call, 100, subsequent_indent="    ", break_on_hyphens=False)
    return f"```python\n{lines}\n```"


def markdown(docstring: str) -> str:
    """Turns the sections of a docstring in Google's style into lists and blocks of code."""

    def section(match: re.Match[str]) -> str:
        title, body = match[1], textwrap.dedent(match[2]).strip("\n")
        if body.startswith(">>>"):
            body = f"```pycon\n{body}\n```"
        elif title in ("Args", "Attributes", "Raises"):
            body = re.sub(r"(?m)^(\S[^:\n]*):", r"- `\1`:", body).replace("\n    ", "\n  ")
        return f"**{title}**" + (f"\n\n{body}" if body else "")

    return re.sub(r"(?m)^([A-Z][a-z]+(?: shape)?):$((?:\n+    .*)*)", section, docstring)


def link(name: str) -> str:
    return f"[`{name}`](#{name.lower()})"


def described(entry: Definition) -> Iterator[str]:
    module, node = entry
    docstring = ast.get_docstring(node) or sys.exit(f"{module}.{node.name} has no docstring.")
    is_class = isinstance(node, ast.ClassDef)
    listed = constructor(entry) if isinstance(node, ast.ClassDef) else parameters(node)
    if listed or not is_class:
        yield signature(node.name, listed)
    yield markdown(docstring)
    if others := ", ".join(link(other.node.name) for other in shown(related(entry))):
        yield f"{'Inherits from' if is_class else 'Returns'} {others}."
    # A method without a docstring overrides one that a library documents.
    for member in node.body if is_class else []:
        if not isinstance(member, ast.FunctionDef) or member.name.startswith("_"):
            continue
        if member.name not in INTERNAL and (text := ast.get_docstring(member)):
            yield f"#### `{node.name}.{member.name}`"
            if "property" not in decorators(member):
                yield signature(member.name, parameters(member))
            yield markdown(text)


def page() -> str:
    chapters = {f"`{module}`": public(module) for module in MODULES}
    entries = [entry for chapter in chapters.values() for entry in chapter]
    n_public = len(entries)
    for entry in entries:  # It grows on the way, which reaches the bases of bases.
        entries += [other for other in shown(related(entry)) if other not in entries]
    chapters["Base classes and results"] = entries[n_public:]

    contents, blocks = [], []
    for title, chapter in chapters.items():
        contents.append(f"- {title}: {', '.join(link(entry.node.name) for entry in chapter)}")
        blocks.append(f"## {title}")
        for entry in chapter:
            blocks += [f"### `{entry.node.name}`", *described(entry)]
    return "\n\n".join([HEAD, "\n".join(contents), *blocks]) + "\n"


if __name__ == "__main__":
    if sys.argv[1:] != ["--check"]:
        PAGE.write_text(page(), encoding="utf-8", newline="\n")
    elif PAGE.read_text(encoding="utf-8") != page():
        sys.exit("docs/api.md is out of date. Run `make docs`.")
