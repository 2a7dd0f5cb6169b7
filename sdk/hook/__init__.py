"""The hook that an agent CLI runs at each step of a turn.

`stub` hands each event to the user's `resident` process, which answers it in `call`. `main` starts that
process when there is none, and answers by itself where none can start.
"""
