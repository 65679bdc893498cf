"""The history as a static site, and as a job summary."""

from harness.report.model import ReportData, ReportSettings
from harness.report.output import write_site
from harness.report.site import files
from harness.report.summary import summary

__all__ = ["ReportData", "ReportSettings", "files", "summary", "write_site"]
