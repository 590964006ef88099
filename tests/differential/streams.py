"""Scripts of calls on sockets and pipes. Worker 1 makes the calls that may block."""

import os
import select as sel
import socket as s

NEEDS_NETWORK = True
NOW = s.SOCK_NONBLOCK
TCP, UDP = s.SOCK_STREAM, s.SOCK_DGRAM
NARROW = ["127.0.0.1"] * 4 + ["0.0.0.0"] * 2 + ["127.0.0.2", "198.51.100.1"]
WIDE = ["::1", "::1", "::", "::", "::ffff:127.0.0.1", "2001:db8::1"]
FLAGS = [
    (s.SOL_SOCKET, s.SO_REUSEADDR),
    (s.SOL_SOCKET, s.SO_REUSEPORT),
    (s.IPPROTO_IPV6, s.IPV6_V6ONLY),
]
IP_PKTINFO = 8
SETTABLE = [
    *FLAGS,
    *((s.SOL_SOCKET, name) for name in (s.SO_KEEPALIVE, s.SO_BROADCAST, s.SO_RCVLOWAT)),
    *((s.IPPROTO_TCP, name) for name in (s.TCP_KEEPIDLE, s.TCP_KEEPCNT, s.TCP_KEEPINTVL)),
    (s.IPPROTO_IP, s.IP_TTL),
    (s.IPPROTO_IP, IP_PKTINFO),
    (s.IPPROTO_IPV6, s.IPV6_RECVPKTINFO),
]
FACTS = [*[s.SO_ERROR] * 3, s.SO_TYPE, s.SO_ACCEPTCONN, s.SO_DOMAIN, s.SO_PROTOCOL, s.SO_LINGER]
INTERESTS = [sel.EPOLLIN, sel.EPOLLOUT, sel.EPOLLIN | sel.EPOLLOUT, sel.EPOLLIN | sel.EPOLLRDHUP]


def generate(random):
    """Descriptor 3 is an epoll. A set-up makes the next few, and random calls follow."""
    yield "0 epoll_create"
    set_up = random.choice([_connection, _connection, _bindings, _datagrams, _local])
    hosts = yield from set_up(random)
    earlier = set()
    for _ in range(random.randrange(10, 40)):
        _, name, fd, *_ = (line := _call(random, hosts, set_up is _datagrams)).split()
        if not _is_unspecified(name, fd, earlier):
            earlier |= {name, (name, fd)}
            yield line
        if random.random() < 0.05:
            wait = random.choice([f"read {fd} 8", f"recvmsg {fd} 8 {s.MSG_WAITALL:d}"])
            yield from (f"0 nonblocking {fd} 0", f"1 {wait}", f"0 nonblocking {fd} 1")
        if random.random() < 0.5:
            yield random.choice(["0 poll_all", "0 poll_all", "0 epoll_wait 3 0"])


def _is_unspecified(name, fd, earlier):
    """Versions of Linux differ on using a socket anew, and on a number that is closed in a wait.

    muzz differs from all in one way: a socket leaves an epoll when the descriptor that was added is
    closed, even if it has a duplicate.
    """
    return (
        (name in ("connect", "listen") and ("shutdown", fd) in earlier)
        or (name == "listen" and ("connect", fd) in earlier)
        or (name in ("dup", "accept", "recvmsg") and {"close", "poll"} <= earlier)
        or (name == "close" and "epoll_ctl" in earlier and earlier & {"dup", "dup2", "pass"})
    )


def _family(random):
    return random.choice([(s.AF_INET, NARROW), (s.AF_INET, NARROW), (s.AF_INET6, WIDE)])


def _connection(random):
    family, hosts = _family(random)
    yield f"0 socket {family:d} {TCP | NOW}"
    yield f"0 bind 4 {random.choice(hosts[:4])} 7001"
    yield "0 listen 4 8"
    yield f"1 socket {family:d} {TCP | random.choice([0, NOW])}"
    yield f"1 connect 5 {hosts[0]} 7001"
    yield "0 nonblocking 5 1"
    yield random.choice([f"0 accept 4 {NOW:d}"] * 3 + [f"0 socket {family:d} {TCP | NOW}"])
    return hosts


def _bindings(random, kinds=(TCP, TCP, UDP)):
    """Two listeners or receivers that share a port get its traffic by chance, so that is rare."""
    kind = random.choice(kinds)
    for fd in range(4, 8):
        family, hosts = _family(random)
        yield f"0 socket {family:d} {kind | NOW}"
        for level, name in FLAGS:
            if random.random() < 0.3:
                yield f"0 setsockopt {fd} {level} {name} 1"
        yield f"0 bind {fd} {random.choice(hosts)} {random.choice([0, 7001, 7001, 7002])}"
        if kind == TCP and random.random() < 0.5:
            yield f"0 listen {fd} 8"
    return NARROW + WIDE


def _datagrams(random):
    family, hosts = _family(random)
    for fd in range(4, 7):
        yield f"0 socket {family:d} {UDP | NOW}"
        if fd < 6:
            yield f"0 bind {fd} {random.choice(hosts[:5])} {6997 + fd}"
    return hosts


def _local(random):
    kind = random.choice([TCP, UDP, s.SOCK_SEQPACKET]) | NOW
    yield f"0 socketpair {kind}"
    if random.random() < 0.5:
        yield f"0 pipe {os.O_NONBLOCK}"
        yield f"0 eventfd {random.randrange(2)} {os.O_NONBLOCK | random.randrange(2)}"
    else:
        yield f"0 socket {s.AF_UNIX:d} {kind}"
        yield "0 bind 6 @one 0"
        yield "0 listen 6 8"
        yield f"0 socket {s.AF_UNIX:d} {kind}"
    return ["@one", "@one", "@two"]


def _call(random, hosts, may_disconnect):
    choose = random.choice
    fd, size = choose([4, 5, 5, 5, 6, 6, 6, 7, 8]), choose([0, 1, 3, 8, 8, 100, 5000])
    address = f"{choose(hosts)} {choose([7001, 7001, 7002, 'of5', 'of6'])}"
    flags = choose([0, 0, s.MSG_PEEK, s.MSG_TRUNC, s.MSG_WAITALL])
    interest = choose(INTERESTS) | choose([0, sel.EPOLLET, sel.EPOLLET, sel.EPOLLONESHOT])
    option = "{} {}".format(*choose(SETTABLE))
    return choose(
        [
            *[f"0 write {fd} {size}", f"0 read {fd} {size}", f"0 recvmsg {fd} {size} {flags:d}"]
            * 3,
            *[f"0 epoll_ctl 3 {choose([1, 1, 1, 2, 3])} {fd} {interest}"] * 3,
            *[f"0 sendto {fd} {size} 0 {address}", f"0 shutdown {fd} {random.randrange(3)}"] * 2,
            *[f"0 connect {fd} {choose([address] * 6 + ['none 0'] * may_disconnect)}"] * 2,
            f"0 send {fd} {size} {s.MSG_NOSIGNAL:d}",
            f"0 close {fd}",
            choose([f"0 dup {fd}", f"0 pass {choose([4, 5])} {fd}", f"0 dup2 {fd} 9"]),
            f"0 accept {choose([4, fd])} {NOW:d}",
            f"0 listen {fd} 8",
            f"0 getsockname {fd}",
            f"0 getpeername {fd}",
            f"0 queued {fd}",
            f"0 flags {fd}",
            f"0 select {fd} {random.randrange(1, 8)} 0",
            f"0 setsockopt {fd} {option} {choose([0, 1, 1, 5])}",
            f"0 setsockopt {fd} {s.SOL_SOCKET} {s.SO_LINGER} 1 0",
            f"0 getsockopt {fd} {option}",
            f"0 getsockopt {fd} {s.SOL_SOCKET} {choose(FACTS)}",
            f"1 poll {fd} {sel.POLLIN} -1",
        ]
    )
