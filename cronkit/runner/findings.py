"""What the coordinator's parts learn in the middle of a step."""

from enum import IntEnum


class DataLoss(IntEnum):
    NONE = 0
    WENT_BACK = 1
    """The store is in an earlier state."""
    EMPTIED = 2


class Findings:
    """Parts only add to it. The coordinator acts on it, and clears it, once the step is over."""

    def __init__(self) -> None:
        self.changed: list[str] = []
        """The keys of records that were read or written."""
        self.missing_jobs: list[str] = []
        """The keys of declared jobs that have no record yet."""
        self.unstarted_claims: list[tuple[str, int]] = []
        """The key and the fence of each claim that seemed to fail, but was stored."""
        self.data_loss = DataLoss.NONE
        self.may_have_missed_changes = False

    def note_data_loss(self, loss: DataLoss) -> None:
        self.data_loss = max(self.data_loss, loss)
