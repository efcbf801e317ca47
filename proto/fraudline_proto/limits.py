"""Limits of the protocol that both ends know."""

MAX_MESSAGE_BYTES = 16 << 20
MAX_BATCH_ROWS = 4_096
"""Transactions in a ScoreBatch, and labels in a ReportLabels."""
