"""One module per subcommand, each with a `command`. They import heavy things only when run."""
