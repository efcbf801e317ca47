"""Clients for a Fraudline gateway. They need gRPC and PyArrow, but no model library."""

from fraudline_client.async_client import AsyncClient
from fraudline_client.backfill import BackfillSummary
from fraudline_client.channel import tls
from fraudline_client.client import Client
from fraudline_client.results import Decision, FraudlineError, Note, Result
from fraudline_client.transactions import Label, Transaction

__all__ = [
    "AsyncClient",
    "BackfillSummary",
    "Client",
    "Decision",
    "FraudlineError",
    "Label",
    "Note",
    "Result",
    "Transaction",
    "tls",
]
