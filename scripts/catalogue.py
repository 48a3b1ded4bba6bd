"""Collects the texts that the code marks for translation, and writes the catalogue and its compiled form."""

import ast
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po, write_po

ROOT = Path(__file__).resolve().parent.parent
PO = ROOT / "agent_core" / "text" / "zh.po"
MO = PO.with_suffix(".mo")
PAGE = ROOT / "app" / "server" / "static"
Id = str | tuple[str, str]
MARKS: dict[str, tuple[int | str, ...]] = {
    "tr": (0,),
    "marked": (0,),
    "Message": (0,),
    "noted": (0,),
    "Command": (1, "summary", "topic"),
    "with_subcommands": (1, 3, "topic"),
    "Binding": (2, "description"),
}
"""The calls whose literal arguments are translated, by position or name. Errors and `plural` count too."""


def sources() -> dict[Path, ast.Module]:
    files = sorted(file for folder in ("agent_core", "app", "widgets") for file in (ROOT / folder).rglob("*.py"))
    return {file: ast.parse(file.read_bytes()) for file in files}


def name_of(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def error_names(nodes: list[ast.AST]) -> set[str]:
    """The errors that take their message as `JaceError` does."""
    classes = [node for node in nodes if isinstance(node, ast.ClassDef)]
    names = {"JaceError"}
    while more := {each.name for each in classes if names & set(map(name_of, each.bases))} - names:
        names |= more
    return names


def marked_texts(trees: dict[Path, ast.Module]) -> set[Id]:
    nodes = [node for tree in trees.values() for node in ast.walk(tree)]
    marks = MARKS | dict.fromkeys(error_names(nodes), (0,))
    found: set[Id] = set()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        given: dict[int | str | None, ast.expr] = dict(enumerate(call.args))
        given |= {keyword.arg: keyword.value for keyword in call.keywords}
        if name_of(call.func) == "plural" and isinstance(given[0], ast.Constant):
            found.add((ast.literal_eval(given[0]), ast.literal_eval(given[1])))
        if name_of(call.func) == "tr_as" and isinstance(given[1], ast.Constant):
            found.add("|".join(map(ast.literal_eval, call.args)))
        found.update(text for at in marks.get(name_of(call.func), ()) if at in given for text in literals(given[at]))
    found |= page_texts() | skill_descriptions()
    # A text that is also the singular of a pair would be the same entry twice.
    return found - {each[0] for each in found if isinstance(each, tuple)}


def skill_descriptions() -> set[Id]:
    files = (ROOT / "agent_core" / "features" / "skills" / "built_in").glob("*/SKILL.md")
    return {text for file in files for text in re.findall("(?m)^description: (.*)", file.read_text(encoding="utf-8"))}


def page_texts() -> set[Id]:
    """What the web page's scripts mark, and the words of its HTML."""
    keywords = {"tr": None, "marked": None, "plural": (1, 2)}
    found = {row[1] for script in PAGE.glob("*.js") for row in extract_from_file("javascript", script, keywords)}
    body = (PAGE / "index.html").read_text(encoding="utf-8").partition("<body>")[2]
    written = re.findall(r'(?<=>)[^<>]+|(?<=placeholder=")[^"]+|(?<=label=")[^"]+|(?<=title=")[^"]+', body)
    return found | {text for each in written if re.match(r"(?!Jace$|http)\w", text := each.strip())}


def for_page(catalogue: Catalog) -> str:
    """The page's own texts, and the few words that it gets in events, such as verbs and states."""
    own = {each if isinstance(each, str) else each[0] for each in page_texts()}
    pairs = ((each.id, each.string) if isinstance(each.id, str) else (each.id[0], each.string[0]) for each in catalogue)
    wanted = {text: zh for text, zh in pairs if zh and (text in own or re.fullmatch(r"\w[\w-]*( [\w-]+){,4}:?", text))}
    return json.dumps(wanted, ensure_ascii=False, indent=0) + "\n"


def literals(node: ast.expr) -> Iterator[str]:
    if isinstance(node, ast.IfExp):
        yield from (*literals(node.body), *literals(node.orelse))
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value:
        yield node.value


def stored() -> Catalog:
    with PO.open("rb") as file:
        return read_po(file, abort_invalid=True)


def compiled(catalogue: Catalog) -> bytes:
    write_mo(made := io.BytesIO(), catalogue)
    return made.getvalue()


def save(catalogue: Catalog) -> None:
    with PO.open("wb") as file:
        write_po(file, catalogue, width=0, no_location=True, sort_output=True, ignore_obsolete=True)
    MO.write_bytes(compiled(stored()))
    (PAGE / "zh.json").write_text(for_page(stored()), encoding="utf-8")


def main() -> None:
    catalogue, wanted = stored(), marked_texts(sources())
    known = {message.id: message.string for message in catalogue if message.id}
    for each in known:
        del catalogue[each]
    for each in wanted:
        catalogue.add(each, known.get(each)).flags.clear()
    save(catalogue)
    missing = sum(not "".join(message.string) for message in stored())
    print(f"{len(wanted):,} texts, of which {missing:,} have no translation in {PO.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
