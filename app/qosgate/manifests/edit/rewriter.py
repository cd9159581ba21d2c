"""Writes rewrites into the texts of the files that they concern."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from qosgate.manifests.edit.splices import Splicer
from qosgate.manifests.edit.texts import Rewrite, edited, rooted, texts_with, value_of
from qosgate.manifests.edit.writer import why_unwritable
from qosgate.manifests.inventory import Tree
from qosgate.manifests.kustomize.edit_search import EditSearch
from qosgate.manifests.read.documents import Part
from qosgate.manifests.read.items import FILES, Inventory, Item
from qosgate.manifests.read.sources import STDIN, Source, real_path
from qosgate.patching.documents import Edit, value_at

_HEADER = re.compile(r"(?:[ \t]*+(?:---[ \t]*+)?+(?:#.*+)?+\r?\n)*+")
# Of the file as a whole, and not of some value in it.
_SAYS_NOT_TO_EDIT = re.compile(
    r"(?im)\b(do not|don't|never)( manually)? (edit|modify)"
    r"( *([^\w ]|$)| (this|it|by hand|manually|directly)\b)|@generated"
)
_SHARED = "A YAML anchor shares this part with others that must not change. Write it out in each place."
_UNSURE = "The edit cannot be made in this YAML without changing something else. Make it by hand."


@dataclass
class Fixed:
    texts: dict[Source, str] = field(default_factory=dict)
    left: dict[Item, str] = field(default_factory=dict)
    """The rewrites that are not made, and why."""


def apply_rewrites(tree: Tree, inventory: Inventory, rewrites: Mapping[Item, Rewrite]) -> Fixed:
    """Nothing is written yet."""

    def why_not(source: Source) -> str | None:
        if real_path(source.name) not in tree.named:
            return f"The edit belongs in {source.name}, which is not among the inputs. Name it too."
        if source.name != STDIN and _SAYS_NOT_TO_EDIT.search(_HEADER.match(source.text)[0]):  # type: ignore[index]
            return f"{source.name} says that it is not to be edited. Leave it to the webhook, or change what makes it."
        return why_unwritable(source.name, tree.selection.paths)

    fixed, by_part = Fixed(), dict[Part, list[Item]]()
    for item in rewrites:
        if item.unit == FILES and item.place:
            by_part.setdefault(item.place.part, []).append(item)
    drafts, obstacles = {}, {source: why_not(source) for source in {part.source for part in by_part}}
    for part, items in by_part.items():
        if why := obstacles[part.source]:
            fixed.left |= dict.fromkeys(items, why)
            continue
        document, paths = value_of(part.text), {each: each.place.path for each in items if each.place}
        jobs = {
            each: rooted(at, rewrites[each].edits(value_at(document, at), is_deployed=True))
            for each, at in paths.items()
        }
        drafts[part] = _fix_document(part.text, jobs, fixed.left)
    fixed.texts = texts_with(drafts)
    if built := {item: rewrite for item, rewrite in rewrites.items() if item.unit != FILES}:
        items = [each for each in inventory.items if each.unit.kind in ("overlay", "base")]
        texts, left = EditSearch(tree.layout, tree.builder, items, built, why_not).run()
        fixed.texts, fixed.left = fixed.texts | texts, fixed.left | left
    return fixed


def _fix_document(text: str, jobs: dict[Item, list[Edit]], left: dict[Item, str]) -> str:
    if (result := edited(text, [edit for edits in jobs.values() for edit in edits])) is not None:
        return result
    root, apart = Splicer(text).root, {}
    for item, edits in jobs.items():
        entries = [entry for _, path, _ in edits for entry in root.entries_along(path[:-1])]
        if any(entry.parent.is_shared or entry.value.target.is_shared for entry in entries):
            left[item] = _SHARED
        else:
            apart[item] = edits
    if len(apart) < len(jobs) and (result := edited(text, [edit for edits in apart.values() for edit in edits])):
        return result
    left |= dict.fromkeys(apart, _UNSURE)
    return text
