# SPDX-License-Identifier: GPL-2.0
"""Many flows, streams and identities between two hosts. The receiver runs flowsigd."""

import socket

from reference import signer

from .daemon import Daemon, section
from .direct import PORT, Pair, new_session, span
from .sockets import Listener


def group_at(index):
    return f"239.251.{index >> 8}.{index & 255}"


class Crowd(Pair):
    """Stream i is a group of flow i mod `flows`. Flow j has identity j mod `identities`.

    The first flow trusts every identity, and each other flow only its own.
    """

    def __init__(self, lab, flows, streams, identities, **settings):
        super().__init__(lab)
        self.groups = [group_at(index) for index in range(streams)]
        signers = [signer.Identity(f"studio {index}") for index in range(identities)]
        sessions = [new_session(identity=identity) for identity in signers]
        config = []
        for index in range(flows):
            groups, own = self.groups[index::flows], index % identities
            self.sign(sessions[own], f"f{index}", groups=b"".join(map(span, groups)), **settings)
            keys = {
                "group": [f"{group}:{PORT}" for group in groups],
                "trust": signers[own].text if index else [each.text for each in signers],
            }
            config.append(section("verify", f"f{index}", max_age="600s", **keys))
        Daemon(self.receiver, "".join(config))
        self.join(self.groups)
        self.listener = self.closing(Listener(self.receiver, self.groups[0], PORT, bind=""))
        self.sock = self.closing(self.sender.socket(socket.AF_INET, socket.SOCK_DGRAM))

    def open_streams(self):
        """Each stream delivers one packet. Going by steps leaves the daemon time to run."""
        for start in range(0, len(self.groups), 128):
            groups = self.groups[start : start + 128]
            for group in groups:
                self.sock.sendto(group.encode(), (group, PORT))
            assert sorted(self.listener.take(len(groups))) == sorted(map(str.encode, groups))
