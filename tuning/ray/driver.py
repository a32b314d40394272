"""The child process that is Ray's driver. It serves each study over a connection of its own."""

import os
import pickle
import socket
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from . import driver_process
from .outcomes import Failure


def main(descriptor: str, scratch: str) -> None:
    launch, listener = pickle.load(sys.stdin.buffer), socket.socket(fileno=int(descriptor))
    threading.Thread(target=_leave_with_the_user, args=[scratch]).start()
    connections = iter(lambda: Connection(listener.accept()[0].detach()), None)
    try:
        from .cluster import Cluster, RemoteStudy

        cluster = Cluster(launch)
    except BaseException as error:
        for connection in connections:
            connection.send((None, Failure.of(error)))
    for connection in connections:
        connection.send((None, cluster.count_places()))
        threading.Thread(target=serve, args=(connection, RemoteStudy(cluster))).start()


def serve(connection: Connection, study: object) -> None:
    """The other end of `Line.call`."""
    one_at_a_time = threading.Lock()

    def user(name: str, *arguments: object) -> object:
        with one_at_a_time:
            connection.send((name, arguments))
            return connection.recv()

    with connection, suppress(EOFError, ConnectionError):
        while request := connection.recv_bytes():
            try:
                method, arguments = pickle.loads(request)
                reply = getattr(study, method)(user, *arguments)
            except Exception as error:
                reply = Failure.of(error)
            connection.send((None, reply))


def _leave_with_the_user(scratch: str) -> None:
    """Ends our own Ray, if there is one. A cluster frees the workers of a driver that has gone."""
    os.read(sys.stdin.fileno(), 1)  # It returns when the user's process closes its end.
    # As a new program, since Ray would end this one as soon as its node is gone.
    os.execv(sys.executable, [sys.executable, "-P", "-m", driver_process.__name__, scratch])


if __name__ == "__main__":
    main(*sys.argv[1:])
