/* Addresses and ports: who may bind what, and who gets what is sent there. */
#include "inet.h"

/* Linux picks at random from 32768 to 60999. We go through that range in steps of a prime, so that
 * we are no more likely than Linux to take a round number that the program will ask for later. */
enum { FIRST_FREE_PORT = 32768, FREE_PORTS = 28232, PORT_STEP = 7919 };
/* The first version of sockaddr_in6 had no scope, and is still accepted. */
#define SHORTEST_WIDE offsetof(struct sockaddr_in6, sin6_scope_id)

static bool is_narrow(const struct in6_addr *host) { return IN6_IS_ADDR_V4MAPPED(host); }

static struct in6_addr narrow_host(uint32_t network_order) {
  return (struct in6_addr){.s6_addr32 = {0, 0, __builtin_bswap32(0xffff), network_order}};
}

struct in6_addr os_wildcard(bool wide) { return wide ? (struct in6_addr){0} : narrow_host(0); }

static struct in6_addr loopback_like(const struct in6_addr *host) {
  return is_narrow(host) ? narrow_host(__builtin_bswap32(INADDR_LOOPBACK))
                         : (struct in6_addr)IN6ADDR_LOOPBACK_INIT;
}

bool os_is_wildcard(const struct in6_addr *host) {
  return is_narrow(host) ? !host->s6_addr32[3] : IN6_IS_ADDR_UNSPECIFIED(host);
}

bool os_is_group(const struct in6_addr *host) {
  if (!is_narrow(host)) return IN6_IS_ADDR_MULTICAST(host);
  return IN_MULTICAST(__builtin_bswap32(host->s6_addr32[3])) || !~host->s6_addr32[3];
}

static bool is_loopback(const struct in6_addr *host) {
  return is_narrow(host) ? host->s6_addr[12] == IN_LOOPBACKNET : IN6_IS_ADDR_LOOPBACK(host);
}

/* A program can find its machine's own address in /etc/hosts, and that is usually a private one. */
static bool is_private(const struct in6_addr *host) {
  uint32_t number = __builtin_bswap32(host->s6_addr32[3]);
  return is_narrow(host) && (number >> 24 == 10 || number >> 20 == 0xac1 || number >> 16 == 0xc0a8);
}

bool os_same_address(const struct ip_address *one, const struct ip_address *other) {
  return one->port == other->port && IN6_ARE_ADDR_EQUAL(&one->host, &other->host);
}

/* Whether `self` takes what is sent to `host`. With a wildcard: what is sent to any such host. */
static bool covers(const struct endpoint *self, const struct in6_addr *host) {
  const struct in6_addr *own = &self->local.host;
  if (!os_is_wildcard(own)) return IN6_ARE_ADDR_EQUAL(own, host);
  return is_narrow(own) ? is_narrow(host)
                        : !is_narrow(host) || !self->options.values[OPTION_V6_ONLY];
}

static long parse(bool wide, const void *given, socklen_t size, struct ip_address *address) {
  const struct sockaddr_in *narrow = given;
  if (size < (wide ? SHORTEST_WIDE : sizeof *narrow)) return -EINVAL;
  /* Linux takes a zeroed IPv4 address with no family for the wildcard. */
  bool zeroed = !wide && narrow->sin_family == AF_UNSPEC && !narrow->sin_addr.s_addr;
  if (narrow->sin_family != (wide ? AF_INET6 : AF_INET) && !zeroed) return -EAFNOSUPPORT;
  address->port = narrow->sin_port;
  address->host =
      wide ? ((const struct sockaddr_in6 *)given)->sin6_addr : narrow_host(narrow->sin_addr.s_addr);
  return 0;
}

static bool is_bound_by_any(const struct in6_addr *host) {
  EACH_ENDPOINT(each) {
    if (IN6_ARE_ADDR_EQUAL(&each->local.host, host)) return true;
  }
  return false;
}

long os_route(const struct endpoint *self, const void *given, socklen_t size, struct ip_address *to,
              struct in6_addr *from) {
  const struct in6_addr *own = &self->local.host;
  bool v6_only = self->options.values[OPTION_V6_ONLY];
  bool narrow_udp = self->datagrams && ((const struct sockaddr *)given)->sa_family == AF_INET;
  long error = parse(self->wide && !narrow_udp, given, size, to);
  if (error) return error;
  if (os_is_wildcard(&to->host)) {
    bool to_itself = is_narrow(own) && !os_is_wildcard(own) && is_narrow(&to->host);
    to->host = to_itself ? *own : loopback_like(is_narrow(own) ? own : &to->host);
  }
  bool reachable = is_loopback(&to->host) ||
                   (os_is_group(&to->host) ? self->datagrams : is_bound_by_any(&to->host));
  if (!reachable || (v6_only && is_narrow(&to->host))) return -ENETUNREACH;
  if (is_narrow(own) && !is_narrow(&to->host)) return -EAFNOSUPPORT;
  bool has_host =
      !os_is_wildcard(own) && !os_is_group(own) && is_narrow(own) == is_narrow(&to->host);
  *from = has_host ? *own : loopback_like(&to->host);
  return 0;
}

void os_give_address(const struct endpoint *self, const struct ip_address *address, void *buffer,
                     socklen_t *size) {
  struct sockaddr_in narrow = {AF_INET, address->port, {address->host.s6_addr32[3]}};
  struct sockaddr_in6 wide = {AF_INET6, address->port, 0, address->host};
  if (!buffer) return;
  if (self->wide)
    os_hand_back(&wide, sizeof wide, buffer, size);
  else
    os_hand_back(&narrow, sizeof narrow, buffer, size);
}

static bool may_share(const struct endpoint *self, const struct endpoint *other) {
  const int *ours = self->options.values, *theirs = other->options.values;
  return (ours[OPTION_REUSE_PORT] && theirs[OPTION_REUSE_PORT]) ||
         (ours[OPTION_REUSE_ADDRESS] && theirs[OPTION_REUSE_ADDRESS] &&
          other->state != STATE_LISTENING);
}

/* A port that we pick is shared with nobody, whatever the options and hosts. */
static bool is_taken(const struct endpoint *self, uint16_t port, bool picked) {
  EACH_ENDPOINT(other) {
    if (other == self || !other->holds_port || other->local.port != port ||
        other->datagrams != self->datagrams)
      continue;
    bool overlaps = covers(self, &other->local.host) || covers(other, &self->local.host);
    if (picked || (overlaps && !may_share(self, other))) return true;
  }
  return false;
}

long os_take_port(struct endpoint *self, uint16_t port) {
  if (port && is_taken(self, port, false)) return -EADDRINUSE;
  while (!port) {
    port = __builtin_bswap16(FIRST_FREE_PORT +
                             (uint64_t)++os_network->ports_given * PORT_STEP % FREE_PORTS);
    /* A client with the port that it is calling would connect to itself. */
    if (port == self->remote.port || is_taken(self, port, true)) port = 0;
  }
  self->local.port = port;
  self->holds_port = true;
  return 0;
}

long os_bind_port(struct endpoint *self, const void *given, socklen_t size) {
  struct ip_address wanted;
  const struct in6_addr *host = &wanted.host;
  long error = parse(self->wide, given, size, &wanted);
  if (error) return error;
  if (self->wide && is_narrow(host) && self->options.values[OPTION_V6_ONLY]) return -EINVAL;
  if (!os_is_wildcard(host) && !is_loopback(host) && !is_private(host) && !os_is_group(host))
    return -EADDRNOTAVAIL;
  if (self->holds_port || self->state != STATE_UNCONNECTED) return -EINVAL;
  self->local.host = *host;
  error = os_take_port(self, wanted.port);
  if (error) self->local.host = os_wildcard(self->wide);
  self->keeps_host = !os_is_wildcard(&self->local.host);
  self->keeps_port = wanted.port && !error;
  if (!error && !is_narrow(host) && self->keeps_host) self->options.values[OPTION_V6_ONLY] = true;
  return error;
}

/* A connected socket beats one with a host, which beats a wildcard; and IPv4 beats IPv6. */
int os_match(const struct endpoint *self, const struct ip_address *from,
             const struct ip_address *to) {
  bool connected = self->state == STATE_CONNECTED;
  if (!self->holds_port || self->local.port != to->port || !covers(self, &to->host) ||
      (self->datagrams ? connected && !os_same_address(&self->remote, from)
                       : self->state != STATE_LISTENING))
    return 0;
  return 1 + !self->wide + 2 * connected + 4 * !os_is_wildcard(&self->local.host);
}

/* Among equals, SO_REUSEPORT spreads senders by a hash of their port. Otherwise the newest wins. */
struct endpoint *os_find_receiver(bool datagrams, const struct ip_address *from,
                                  const struct ip_address *to) {
  struct endpoint *best = NULL;
  uint64_t highest = 0;
  EACH_ENDPOINT(each) {
    uint64_t match = each->datagrams == datagrams ? os_match(each, from, to) : 0;
    bool spreads = each->options.values[OPTION_REUSE_PORT];
    uint64_t rank =
        match << 32 | (uint32_t)(spreads ? muzz_mix(each->serial, from->port) : each->serial);
    if (match && rank > highest) best = each, highest = rank;
  }
  return best;
}
