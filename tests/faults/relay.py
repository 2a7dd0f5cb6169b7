"""A TCP relay between two loopback ports, for cutting, silencing and delaying connections."""

import socket
import threading
import time
from contextlib import suppress


class Relay:
    def __init__(self, target_port):
        self.target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._lines = set()
        self._doomed = []
        self.lost_answers = 0
        self.delay_seconds = 0
        """Added to each round trip."""
        self.round_trips = 0
        """How often a client has spoken after an answer, on all connections together."""
        self.connections = 0
        """How many have been made."""
        self._answered = set()
        self.passing = threading.Event()
        """While this is clear, connections stay open and nothing gets through."""
        self.passing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @property
    def open_connections(self):
        return len(self._lines)

    def url(self, direct):
        return direct.replace(f":{self.target_port}/", f":{self.port}/")

    def cut(self):
        for line in self._lines.copy():
            _hang_up(line)

    def lose_answers(self, marker, times):
        """Hang up instead of passing on the next answers with `marker`: the work was done, unheard."""
        self._doomed = [marker] * times

    def close(self):
        _hang_up(self._listener)
        self._listener.close()
        self.cut()
        self.passing.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self.target_port)) as far:
            self._lines.add(near)
            asking = threading.Thread(target=self._pump, args=[near, far, False], daemon=True)
            asking.start()
            self._pump(far, near, True)
            asking.join()
        self._lines.discard(near)
        self._answered.discard(near)

    def _pump(self, source, sink, answers):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65_536)) and not (answers and self._is_doomed(data)):
                self.passing.wait()
                if answers:
                    self._answered.add(sink)
                elif source in self._answered:
                    self._answered.remove(source)
                    self.round_trips += 1
                    time.sleep(self.delay_seconds)
                sink.sendall(data)
        _hang_up(source)
        _hang_up(sink)

    def _is_doomed(self, data):
        with suppress(IndexError):
            if self._doomed[-1] in data:
                self._doomed.pop()
                self.lost_answers += 1
                return True
        return False


def _hang_up(line):
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)
