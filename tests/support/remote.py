"""What lies between a laptop and a remote server, on loopback: TLS, distance and an HTTP proxy."""

import asyncio
import ssl
import threading
from contextlib import suppress

import trustme

HOST = "towline.test"
"""A name that only this proxy knows."""


class Remote:
    """Reaches the server at `port` as `https://localhost:<tls_port>`, or by the proxy as `https://HOST`."""

    def __init__(self, port, folder, round_trip_seconds=0):
        self._port, self._delay = port, round_trip_seconds / 2
        self.handshakes = self.requests = 0
        self.refuses = False
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(HOST, "localhost").configure_cert(context)
        self.certificate = str(folder / "company.pem")
        authority.cert_pem.write_to_path(self.certificate)
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(context, started),))
        self._thread.start()
        started.wait()

    @property
    def environment(self):
        return {"HTTPS_PROXY": f"http://127.0.0.1:{self.proxy_port}", "SSL_CERT_FILE": self.certificate}

    def close(self):
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()

    async def _serve(self, context, started):
        self._loop, self._closed, self._writers = asyncio.get_running_loop(), asyncio.Event(), []
        servers = [
            await asyncio.start_server(self._decrypt, "127.0.0.1", ssl=context, port=0),
            await asyncio.start_server(self._delay_packets, "127.0.0.1", 0),
            await asyncio.start_server(self._tunnel, "127.0.0.1", 0),
        ]
        self._inner_port, self.tls_port, self.proxy_port = (s.sockets[0].getsockname()[1] for s in servers)
        started.set()
        await self._closed.wait()
        for server in servers:
            server.close()
        for writer in self._writers:
            writer.transport.abort()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    async def _tunnel(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        if self.refuses or not request.startswith(f"CONNECT {HOST}:443 ".encode()):
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await self._join(reader, writer, self.tls_port)

    async def _delay_packets(self, reader, writer):
        await self._join(reader, writer, self._inner_port, self._delay)

    async def _decrypt(self, reader, writer):
        self.handshakes += 1
        await self._join(reader, writer, self._port)

    async def _join(self, reader, writer, port, delay=0):
        async def copy(source, target):
            with suppress(OSError):
                while data := await source.read(65536):
                    self.requests += data.startswith(b"POST /")
                    if delay:
                        self._loop.call_later(delay, target.write, data)
                    else:
                        target.write(data)
            await asyncio.sleep(delay)
            target.close()

        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        self._writers += [writer, far_writer]
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
