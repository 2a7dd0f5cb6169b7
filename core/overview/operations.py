from towline.core.overview.audit import read_audit
from towline.core.overview.present import get_overview
from towline.core.overview.stats import get_stats
from towline.core.overview.timeline import get_timeline

__all__ = ["get_overview", "get_stats", "get_timeline", "read_audit"]
