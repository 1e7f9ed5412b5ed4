from mpiaio.file.brief_access import VOTE_HAS_GAPS as VOTE_HAS_GAPS
from mpiaio.file.brief_access import VOTE_IN_FULL as VOTE_IN_FULL
from mpiaio.file.brief_access import VOTE_TO_REPEAT as VOTE_TO_REPEAT
from mpiaio.file.brief_access import Vote as Vote
from mpiaio.file.brief_access import Voter as Voter
from mpiaio.file.brief_access import access_briefly as access_briefly
from mpiaio.file.fifo import Fifo as Fifo
from mpiaio.file.fifo import FileEvent as FileEvent
from mpiaio.file.jobs import CallerDriven as CallerDriven
from mpiaio.file.jobs import FileJob as FileJob
from mpiaio.file.jobs import Transfer as Transfer
from mpiaio.file.jobs import ViewBase as ViewBase
from mpiaio.file.jobs import detach_interrupted_call as detach_interrupted_call
from mpiaio.file.jobs import drive as drive

def is_on_nfs(fd: int) -> bool:
    """Whether a file or directory is reached through the NFS client."""

def touch_access_time(fd: int) -> None:
    """Set a file's access time, if this user owns it, and leave its modification time."""

def fallocate(fd: int, size: int) -> None:
    """Reserve a file's first bytes. Unlike `os.posix_fallocate`, it is never emulated."""
