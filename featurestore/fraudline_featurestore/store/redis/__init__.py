"""The stores that several gateways share."""
