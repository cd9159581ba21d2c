"""What the user has chosen with kubectl's flags. It is apart from the login, which takes long to import."""

from typing import NamedTuple


class Access(NamedTuple):
    kubeconfig: str | None = None
    context: str | None = None
    as_user: str | None = None
    as_groups: tuple[str, ...] = ()
