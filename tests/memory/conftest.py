from tests.conversation.conftest import connect, connected

__all__ = ["connect", "connected"]
