"""Finds edits under which every kustomization builds each object either as rewritten, or exactly as before.

An object's own file is edited first. What an overlay then still builds differently is written into its patch. An edit
that harms any object is given up, and the rest are tried again. Only the real builds say what harms.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from qosgate.manifests.edit.differences import Difference, differences, is_same
from qosgate.manifests.edit.texts import Rewrite, edited, rooted, texts_with, value_of, with_edits
from qosgate.manifests.kustomize.builder import Builder
from qosgate.manifests.kustomize.layout import Kustomization, Layout
from qosgate.manifests.kustomize.marks import without_marks
from qosgate.manifests.kustomize.patches import covers, with_differences, without_need_of
from qosgate.manifests.kustomize.reader import objects_built
from qosgate.manifests.read.documents import Part, Place
from qosgate.manifests.read.items import Item, KustomizePatch
from qosgate.manifests.read.objects import ObjectId, identity_of
from qosgate.manifests.read.sources import Source, real_path
from qosgate.memo import Memo
from qosgate.patching.documents import found_at

_Objects = dict[ObjectId, Any]
_Home = Place | KustomizePatch

# To take a value out, to cancel the one that then shows through, and one to spare.
_MOST_WRITES = 3
_NO_HOME = "No edit of the files where its values live would give that result. Make the change by hand."


class _Attempt(NamedTuple):
    drafts: dict[Part, str]
    edited: list[_Home]


class EditSearch:
    def __init__(
        self,
        layout: Layout,
        builder: Builder,
        items: Sequence[Item],
        rewrites: Mapping[Item, Rewrite],
        why_unwritable: Callable[[Source], str | None],
    ) -> None:
        """`items` are all that are built, with or without a rewrite."""
        self._layout, self._builder, self._rewrites, self._why_unwritable = layout, builder, rewrites, why_unwritable
        self._by_identity = {(each.unit.folder, each.identity): each for each in items}
        self._by_place: dict[Place | None, list[Item]] = {}
        for each in items:
            self._by_place.setdefault(each.place, []).append(each)
        folders = {each.unit.folder for each in items}
        self._by_folder = {each.folder: each for each in layout.concerned if each.folder in folders}
        self._parsed = Memo[str, _Objects](lambda text: _by_identity(objects_built(text)), 1 << 25)
        self._targets: dict[Item, Any] = {}
        self._before: dict[str, _Objects | None] = {}
        self._drafts: dict[Part, str] = {}
        self._given_up: dict[_Home, str] = {}

    def run(self) -> tuple[dict[Source, str], dict[Item, str]]:
        """The new texts, and why each rewrite that they lack is left."""
        places = [
            place for place, items in self._by_place.items() if place and any(each in self._rewrites for each in items)
        ]
        # Without its marks, the build that was read is nearly always the plain one, so that is made only in doubt.
        marked = {folder: self._builder.marked[folder] for folder in self._by_folder} if places else {}
        self._before = {
            folder: _by_identity(map(without_marks, objects_built(text))) for folder, text in marked.items()
        }
        texts, left = self._solve(places)
        if left and (plain := self._build(self._before, {})) != self._before:
            self._before, self._targets, self._drafts, self._given_up = plain, {}, {}, {}
            return self._solve(places)
        return texts, left

    def _solve(self, places: Sequence[Place]) -> tuple[dict[Source, str], dict[Item, str]]:
        for item, rewrite in self._rewrites.items():
            if manifest := (self._before.get(item.unit.folder) or {}).get(item.identity):
                self._targets[item] = with_edits(manifest, rewrite.edits(manifest, is_deployed=True))
        self._search(places)
        after = self._build(self._before, self._drafts)
        left = {}
        for item in self._rewrites:
            if item not in self._targets or not is_same(self._now(item, after), self._targets[item]):
                homes = filter(None, [item.limit_patch, item.place, *item.patches])
                left[item] = next(filter(None, map(self._given_up.get, homes)), _NO_HOME)
        return texts_with(self._drafts), left

    def _search(self, places: Sequence[Place]) -> None:
        while (attempt := self._attempt(places)).edited:
            harms = list(self._harms(attempt))
            if not harms:
                self._drafts = attempt.drafts
                return
            blamed = {home: why for item, why in harms if item and (home := self._blame(item, attempt))}
            if not blamed and len(places) > 1:
                # A build that fails does not say whose edit it was.
                self._search(places[: len(places) // 2])
                self._search(places[len(places) // 2 :])
                return
            self._given_up |= blamed or {attempt.edited[0]: harms[0][1]}

    def _blame(self, item: Item, attempt: _Attempt) -> _Home | None:
        """Its own file first, since an overlay's patch may be able to do without that edit."""
        return next((each for each in (item.place, *reversed(item.patches)) if each in attempt.edited), None)

    def _attempt(self, places: Sequence[Place]) -> _Attempt:
        attempt = _Attempt(dict(self._drafts), [])
        for place in places:
            self._edit_source(place, attempt)
        homes = {
            item: home
            for place in places
            for item in self._by_place[place]
            if item in self._targets and (home := self._home_of(item, attempt)) and self._is_open(home)
        }
        writes = Counter[KustomizePatch]()
        while True:
            built = self._build({item.unit.folder for item in homes}, attempt.drafts)
            pending = [
                (item, patch, found)
                for item, home in homes.items()
                for patch, found in self._differences(item, home, self._now(item, built), attempt).items()
                if writes[patch] < _MOST_WRITES and self._is_open(patch)
            ]
            if not pending:
                return attempt
            # A patch has to be right before those above it can be.
            lowest = min(item.patches.index(patch) for item, patch, _ in pending)
            due = {patch: (item, found) for item, patch, found in pending if item.patches.index(patch) == lowest}
            for patch, (item, found) in due.items():
                writes[patch] += 1
                self._edit_patch(patch, item, found, self._now(item, built), attempt)

    def _differences(
        self, item: Item, home: KustomizePatch, now: Any, attempt: _Attempt
    ) -> dict[KustomizePatch, list[Difference]]:
        """Each goes into its home, unless a later patch would write over it there."""
        found: dict[KustomizePatch, list[Difference]] = {}
        later = [each for each in item.patches[item.patches.index(home) + 1 :] if each.is_json_patch]
        if not now:
            return found
        for each in differences(now, self._targets[item]):
            covering = [one for one in later if covers(attempt.drafts.get(one.part, one.part.text), each, now)]
            found.setdefault(covering[-1] if covering else home, []).append(each)
        return found

    def _home_of(self, item: Item, attempt: _Attempt) -> KustomizePatch | None:
        """The patch that sets its limit, or else one that may undo part of the edit of its own file."""
        last = item.patches[-1] if item.patches else None
        if self._rewrites[item].fits_any_patch:
            return last
        return item.limit_patch or (last if item.place in attempt.edited else None)

    def _edit_source(self, place: Place, attempt: _Attempt) -> None:
        items, text = self._by_place[place], attempt.drafts.get(place.part, place.part.text)
        if not self._is_open(place):
            return
        rewrite = next(
            self._rewrites[each]
            for each in sorted(items, key=lambda each: each.unit.kind == "base")
            if each in self._rewrites
        )
        if not (edits := rewrite.edits(found_at(value_of(text), place.path), is_deployed=False)):
            return
        json_patches = dict.fromkeys(patch for each in items for patch in each.patches if patch.is_json_patch)
        is_addressed = any("/limits/" in patch.part.text for patch in json_patches)
        if (result := edited(text, rooted(place.path, edits), keeps_empty_limits=is_addressed)) is None:
            self._given_up[place] = (
                "The edit cannot be made in its YAML without changing something else. Make it by hand."
            )
            return
        attempt.drafts[place.part] = result
        attempt.edited.append(place)
        removed = [path for op, path, _ in edits if op == "remove"]
        for patch in filter(self._is_open, json_patches):
            old = attempt.drafts.get(patch.part, patch.part.text)
            if (new := without_need_of(old, removed)) and new != old:
                attempt.drafts[patch.part] = new

    def _edit_patch(
        self, patch: KustomizePatch, item: Item, found: list[Difference], now: Any, attempt: _Attempt
    ) -> None:
        indexes = {name: index for (owner, name), index in (item.indexes or {}).items() if owner is patch}
        old = attempt.drafts.get(patch.part, patch.part.text)
        if new := with_differences(old, found, now, indexes):
            attempt.drafts[patch.part] = new
            attempt.edited.append(patch)

    def _is_open(self, home: _Home) -> bool:
        if home not in self._given_up and (why := self._why_unwritable(home.part.source)):
            self._given_up[home] = why
        return home not in self._given_up

    def _harms(self, attempt: _Attempt) -> Iterable[tuple[Item | None, str]]:
        files = {real_path(part.source.name) for part in attempt.drafts}
        concerned = [folder for folder, each in self._by_folder.items() if not each.files.isdisjoint(files)]
        for folder, objects in self._build(concerned, attempt.drafts).items():
            name, before = self._by_folder[folder].name, self._before[folder]
            if objects is None or before is None or objects.keys() != before.keys():
                yield (
                    None,
                    f"The edit would break the build of {name}, or change another object in it. Make it by hand.",
                )
                continue
            for identity, manifest in objects.items():
                item = self._by_identity.get((folder, identity))
                if manifest != before[identity] and not (
                    item in self._targets and is_same(manifest, self._targets[item])
                ):
                    yield item, self._conflict(name, identity, item)

    def _conflict(self, overlay: str, identity: ObjectId, item: Item | None) -> str:
        shared = f"An edit would also reach {identity.kind} {identity.name} as {overlay} builds it"
        if item is None or item not in self._targets:
            remedy = "Set the CPU limit in each overlay's own patch instead."
            if any(each.fits_any_patch for each in self._rewrites.values()):
                remedy = (
                    f"In the overlay that is to change, add a patch file that repeats that {identity.kind}'s values."
                )
            return f"{shared}, which has to stay as it is. {remedy}"
        obstacle = next(filter(None, (self._why_unwritable(each.part.source) for each in reversed(item.patches))), None)
        return f"{shared}, which would then need one of its own. {obstacle or 'Make both by hand.'}"

    def _now(self, item: Item, built: Mapping[str, _Objects | None]) -> Any:
        return (built.get(item.unit.folder) or {}).get(item.identity)

    def _build(self, folders: Iterable[str], drafts: Mapping[Part, str]) -> dict[str, _Objects | None]:
        wanted: list[Kustomization] = [self._by_folder[each] for each in folders]
        outputs = self._builder.build(self._layout, wanted, texts_with(drafts))
        return {each.folder: self._parsed[text] if isinstance(text, str) else None for each, text in outputs.items()}


def _by_identity(manifests: Iterable[Any]) -> _Objects:
    return {identity_of(each): each for each in manifests}
