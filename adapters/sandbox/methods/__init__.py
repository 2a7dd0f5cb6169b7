"""The Web API's methods. Importing a module enters its methods in `METHODS`."""

from towline.adapters.sandbox.methods import chat, conversations, files, identity, statuses, views
from towline.adapters.sandbox.methods.base import METHODS, Arguments

__all__ = ["METHODS", "Arguments", "chat", "conversations", "files", "identity", "statuses", "views"]
