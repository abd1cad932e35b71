"""What a candidate policy would change in the sessions that history holds."""

from remit.insight.whatif.report import WhatIf, what_if

__all__ = ["WhatIf", "what_if"]
