"""The parts of a server: one module each, with an `install(server)`."""
