"""What the adapters for other agent SDKs share."""
