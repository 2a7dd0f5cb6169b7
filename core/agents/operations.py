from towline.core.agents.identity import Register, Registered, identify
from towline.core.caller import TEAM
from towline.core.registry import write
from towline.core.store.transaction import Tx


@write("agents.register", TEAM)
def register(tx: Tx, args: Register) -> Registered:
    """Get this session's identity, to send as the `Towline-Agent` header. Asking again gives the same one."""
    return Registered(identity=identify(tx, args))
