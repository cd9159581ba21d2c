"""The one way in which a call to the cluster fails."""

from http import HTTPStatus


class ClusterError(Exception):
    """A failed call, in words for the operator. `status` is 0 where no answer came."""

    def __init__(
        self, message: str, status: int = 0, retry_after: float = 0, *, answer: str = "", lacks_permission: bool = False
    ) -> None:
        super().__init__(message)
        self.answer = answer
        """In the API server's own words."""
        self.lacks_permission = lacks_permission
        self.status = status
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether the same request would get the same answer."""
        return self.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, 422)
