"""The subcommands, buttons and forms of each part of Towline."""
