"""The one way in which a call to the cluster fails."""

from http import HTTPStatus


class ClusterError(Exception):
    """A failed call, in words for the operator. `status` is 0 where no answer came."""

    answer = ""
    """In the API server's own words."""
    lacks_permission = False
    continue_token = ""
    """Where a list has expired, what goes on from the same place in a newer one."""

    def __init__(self, message: str, status: int = 0, retry_after: float = 0, *, may_pass: bool = False) -> None:
        super().__init__(message)
        self.status, self.retry_after, self.may_pass = status, retry_after, may_pass

    @property
    def is_refusal(self) -> bool:
        """Whether the same request would get the same answer."""
        return self.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, 422)
