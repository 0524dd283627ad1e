"""A TCP proxy on loopback that can go silent: it then neither passes bytes on nor closes."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Self

from infra.servers import free_port


class _Link:
    """One connection through the proxy."""

    def __init__(self, near: socket.socket) -> None:
        self.near = near
        self.far = socket.socket()
        self.flowing = threading.Event()

    def run(self, port: int) -> None:
        with self.near, self.far, suppress(OSError):
            self.flowing.wait()
            self.far.connect(("127.0.0.1", port))
            back = threading.Thread(target=self._pass_on, args=(self.far, self.near), daemon=True)
            back.start()
            self._pass_on(self.near, self.far)
            back.join()

    def _pass_on(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65_536):
                self.flowing.wait()
                target.sendall(data)
        # The end of a connection is news too, so it waits like any other.
        self.flowing.wait()
        self.end()

    def end(self) -> None:
        for side in (self.near, self.far):
            with suppress(OSError):
                side.shutdown(socket.SHUT_RDWR)
        self.flowing.set()


class Proxy:
    def __init__(self, target_port: int) -> None:
        self.port = free_port()
        self._target_port = target_port
        self._listener = socket.create_server(("127.0.0.1", self.port))
        self._lock = threading.Lock()
        self._links: set[_Link] = set()
        self._forgotten: set[_Link] = set()
        self._is_silent = False

    def forget(self) -> None:
        """The open connections go silent for good, at both ends. New ones are not affected."""
        with self._lock:
            for link in self._links:
                link.flowing.clear()
            self._forgotten |= self._links
            self._links = set()

    @contextmanager
    def silent(self) -> Iterator[None]:
        """Nothing passes during the block. Then all goes on, except what has been forgotten."""
        with self._lock:
            self._is_silent = True
            for link in self._links:
                link.flowing.clear()
        try:
            yield
        finally:
            with self._lock:
                self._is_silent = False
                for link in self._links:
                    link.flowing.set()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                link = _Link(self._listener.accept()[0])
                with self._lock:
                    self._links.add(link)
                    if not self._is_silent:
                        link.flowing.set()
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: _Link) -> None:
        link.run(self._target_port)
        with self._lock:
            self._links.discard(link)

    def __enter__(self) -> Self:
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._listener, suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.forget()
        for link in self._forgotten:
            link.end()
