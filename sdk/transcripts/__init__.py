"""Reads token usage, and nothing else, from the transcripts of Claude Code, Codex and Gemini CLI.

The hook imports this on every call, so it loads only light parts of the standard library.
"""
