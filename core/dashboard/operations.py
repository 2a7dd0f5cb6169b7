from datetime import datetime

from towline.core.caller import PEOPLE
from towline.core.clock import to_datetime
from towline.core.dashboard import sessions
from towline.core.models import Nothing, Output
from towline.core.registry import chore, write
from towline.core.store.transaction import Tx


class DashboardLink(Output):
    path: str
    """Put the server's address in front. The code is in the fragment, which browsers never send."""
    expires_at: datetime


@write("dashboard.link", PEOPLE, remember=False)
def link(tx: Tx, args: Nothing) -> DashboardLink:
    """Make a link that signs a browser in to the dashboard as you. It works once, for five minutes."""
    return DashboardLink(
        path=f"/dashboard/#code={sessions.make_link(tx)}", expires_at=to_datetime(tx.now + sessions.LINK_LIFE)
    )


chore(every_seconds=60)(sessions.forget_expired)
