"""A TCP proxy on loopback, in which the link from one of our processes to one port can be cut."""

import asyncio
import threading
from contextlib import suppress

import psutil

from latelearn.local_broker.broker import free_port


class Proxy:
    """A cut link holds its bytes and closes nothing, as a real one does."""

    def __init__(self):
        self._cuts = {}  # by the port behind the proxy, the processes that cannot reach it
        self._loop = asyncio.new_event_loop()
        self._servers = []
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def forward(self, port):
        """Returns the address that leads to this port."""

        async def listen():
            def accept(reader, writer):
                return self._connect(port, reader, writer)

            self._servers.append(await asyncio.start_server(accept, "127.0.0.1", own))

        own = free_port()
        asyncio.run_coroutine_threadsafe(listen(), self._loop).result()
        return f"127.0.0.1:{own}"

    def cut(self, pid, ports):
        """For that process and its children."""
        process = psutil.Process(pid)
        for port in ports:
            self._cuts[port] = (*self._cuts.get(port, ()), process, *process.children())

    def heal(self):
        self._cuts = {}

    def close(self):
        for server in self._servers:
            self._loop.call_soon_threadsafe(server.close)

    async def _connect(self, port, reader, writer):
        source, verdicts = writer.get_extra_info("peername")[1], {}

        def is_cut():
            processes = self._cuts.get(port, ())
            if processes not in verdicts:
                verdicts[processes] = any(source in _ports_of(one) for one in processes)
            return verdicts[processes]

        async def copy(from_, to):
            with suppress(OSError):
                while True:
                    data = await from_.read(1 << 18)
                    while is_cut():
                        await asyncio.sleep(0.1)
                    if not data:
                        break
                    to.write(data)
                    await to.drain()
            to.close()

        try:
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        except OSError:
            writer.close()
        else:
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


def _ports_of(process):
    with suppress(psutil.Error):
        return {connection.laddr.port for connection in process.net_connections("tcp")}
    return set()
