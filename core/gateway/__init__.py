"""What the metering gateway asks of the books: room for a request, and a booking for its response."""
