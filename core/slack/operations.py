from towline.core.registry import chore
from towline.core.slack import memos

chore(every_seconds=60)(memos.forget_old_memos)
