"""The metering gateway: it passes requests to model providers, and books what they cost."""
