from pydantic import Field

from towline.core.base.config import ConfigPart, Section


class ApprovalSettings(Section):
    delay_seconds: float = Field(default=6, ge=0, le=3_600)
    """How long someone at the agent's keyboard has to answer before Slack is asked."""


class ApprovalsConfig(ConfigPart):
    approvals: ApprovalSettings = ApprovalSettings()
