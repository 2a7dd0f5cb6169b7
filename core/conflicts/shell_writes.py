"""A command's write into what another holds. No hook can prevent that, so both are told."""

from collections import defaultdict

from towline.core.base.caller import TEAM, Role
from towline.core.conflicts.branches import require_an_agent
from towline.core.conflicts.models import ReportedWrites, ReportWrites
from towline.core.conflicts.wording import MAX_FILES_NAMED
from towline.core.conversation.inbox.delivery import notify
from towline.core.leases.conflicts import Checkout
from towline.core.leases.granting import holders_of_files
from towline.core.registry import write
from towline.core.store.transaction import Tx


@write("conflicts.report_writes", TEAM - {Role.MEMBER}, needs_identity=True)
def report_writes(tx: Tx, args: ReportWrites) -> ReportedWrites:
    """Say which files a command of yours changed. If another holds one, both of you get a notice."""
    require_an_agent(tx)
    checkout = Checkout(args.checkout, args.checkout_branch) if args.checkout else None
    written: dict[tuple[str, str], list[str]] = defaultdict(list)
    for file, lease in holders_of_files(tx, args.resources, checkout):
        written[lease.holder, lease.label].append(file)
    for (holder, label), files in written.items():
        names = ", ".join(f"`{file}`" for file in files[:MAX_FILES_NAMED])
        if len(files) > MAX_FILES_NAMED:
            names += f" and {len(files) - MAX_FILES_NAMED} more"
        tx.emit("lease.overwritten", files[0], holder=holder, files=len(files))
        notify(
            tx, holder, f"A command of {tx.caller.label} changed {names}, which you hold. Check what it did."
        )
        notify(
            tx,
            tx.caller.id,
            f"Your command changed {names}, which {label} holds. The holder has been told. Change nothing "
            "more there, and agree with the holder whether to undo it.",
        )
    return ReportedWrites(holders=[holder for holder, _ in written])
