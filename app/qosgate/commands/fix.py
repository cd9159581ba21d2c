"""Makes the webhook's changes in a set of files."""

from collections import defaultdict
from collections.abc import Sequence

from qosgate.commands.check import judge_files
from qosgate.commands.inputs import Inputs
from qosgate.manifests.fixing import Fixed, fix_source
from qosgate.manifests.results import FixResult
from qosgate.manifests.sources import STDIN, Unread

_PARTLY_UNREAD = "Another part of its file could not be read. Correct that first."


def fix(paths: Sequence[str], inputs: Inputs, *, use_cluster: bool = False, write: bool = True) -> FixResult:
    """Standard input's new text is only returned."""
    inventory, judged = judge_files(paths, inputs, use_cluster=use_cluster, for_file=True)
    result = FixResult([preview for preview, _ in judged], inventory.unread, write)
    by_source = defaultdict(list)
    for preview, place in judged:
        by_source[place.source.name].append((preview, place))
    unread_files = {each.file for each in inventory.unread}
    doubt = inventory.doubt and f"{inventory.doubt.cause}, so nothing was fixed. {inventory.doubt.remedy}"
    for source in inventory.sources:
        changing = [preview for preview, _ in by_source[source.name] if preview.decision.changes]
        if why := (_PARTLY_UNREAD if source.name in unread_files else doubt):
            fixed = Fixed(source.text, [(each, why) for each in changing])
        else:
            fixed = fix_source(source, by_source[source.name])
        if write and source.name != STDIN and fixed.text != source.text:
            try:
                source.replace_with(fixed.text)
            except OSError as error:
                result.unread.append(Unread(source.name, None, f"Cannot write the file: {error.strerror or error}."))
                continue
        left = {id(preview) for preview, _ in fixed.left}
        result.texts.append((source, fixed.text))
        result.left += fixed.left
        result.fixed += [preview for preview in changing if id(preview) not in left]
    return result
