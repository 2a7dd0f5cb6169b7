"""The hook that an agent CLI runs at each step of a turn.

`stub` runs `handover`, which gives each event to the user's `resident` process, where `call` answers it.
`main` starts that process when there is none, and answers by itself where none can start.
"""
