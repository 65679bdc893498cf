"""The connection to a probe rests on nothing but sockets, and no wait on it is endless."""

import os
import socket
import threading

import pytest

from harness.probe.channel import ProbeLink
from harness.runner.client.process import ProbeLost, Process
from harness.runner.client.server import socket_path


def test_a_large_message_arrives_whole_with_its_descriptors():
    ours, theirs = socket.socketpair()
    reading, writing = os.pipe()
    sending = threading.Thread(target=ProbeLink(ours).send, args=({"text": "é" * 10**6}, [writing]))
    sending.start()
    message = ProbeLink(theirs).receive()
    sending.join()
    os.write(*message["descriptors"], b"!")
    assert (message["text"], os.read(reading, 1)) == ("é" * 10**6, b"!")
    ours.close()
    with theirs, pytest.raises(EOFError):
        ProbeLink(theirs).receive()


def test_a_probe_that_never_answers_is_given_up(tmp_path_factory):
    scratch = str(tmp_path_factory.mktemp("p"))
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(socket_path(scratch, fresh=False))
        silent.listen()
        with pytest.raises(ProbeLost, match="did not answer"):
            Process.session(scratch, fresh=False, patience=0.05)
