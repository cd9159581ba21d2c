"""qosgate fix"""

from typing import Annotated

import typer

from qosgate.cli import options
from qosgate.cli.exits import finish, note


def fix(
    paths: options.Paths,
    diff: Annotated[bool, typer.Option("--diff", help="Only show the changes.")] = False,
    policy: options.PolicyFile = None,
    policy_configmap: options.PolicyConfigMap = None,
    fail_on: options.FailOn = "changed",
    namespace: options.DefaultNamespace = None,
    cluster: options.UseCluster = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
) -> None:
    """Make the webhook's changes in the files themselves. Standard input is fixed onto standard output."""
    import sys
    from collections import defaultdict

    from qosgate.cli.inputs import Inputs
    from qosgate.manifests.fixing import Fixed, fix_source
    from qosgate.manifests.sources import STDIN, Unread
    from qosgate.reports.fix import fix_summary, unified_diff

    inventory, judged = Inputs(policy, policy_configmap, namespace, kubeconfig, context).judge_files(paths, cluster)
    by_source = defaultdict(list)
    for preview, place in judged:
        by_source[place.source.name].append((preview, place))
    broken = {each.file for each in inventory.unread}
    fixed, left = [], []
    for source in inventory.sources:
        changing = [preview for preview, _ in by_source[source.name] if preview.decision.changes]
        if why := ("another part of its file could not be read" if source.name in broken else inventory.doubt):
            result = Fixed(source.text, [(each, why) for each in changing])
        else:
            result = fix_source(source, by_source[source.name])
        if diff:
            sys.stdout.buffer.write(unified_diff(source, result.text, is_terminal=sys.stdout.isatty()).encode())
        elif source.name == STDIN:
            sys.stdout.buffer.write(result.text.encode(source.encoding))
        elif result.text != source.text:
            try:
                source.replace_with(result.text)
            except OSError as error:
                inventory.unread.append(Unread(source.name, None, f"not written: {error.strerror or error}"))
                continue
        left += result.left
        untouched = {id(preview) for preview, _ in result.left}
        fixed += [preview for preview in changing if id(preview) not in untouched]
    sys.stdout.flush()
    previews = [preview for preview, _ in judged]
    for line in fix_summary(previews, fixed, left, inventory.unread, written=not diff):
        note(line)
    for preview in () if diff else fixed:
        preview.findings = [finding for finding in preview.findings if finding.outcome != "changed"]
    finish(previews, fail_on, unread=bool(inventory.unread))
