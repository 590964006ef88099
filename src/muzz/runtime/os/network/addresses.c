/* The target's private network. Each of its addresses is an abstract Unix name that holds this
 * worker's id, so data arrives at once, workers never compete for a port, and nothing from outside
 * can connect or be reached. */
#include "os/files/paths.h"
#include "sockets.h"

#include <netinet/in.h>

#define FIRST_EPHEMERAL_PORT 40000
#define MARK 0x7a7a756d

/* The name spells out the address that it stands for, so a peer's needs no table to look up. */
struct __attribute__((packed)) alias {
  sa_family_t family;
  char abstract;
  uint32_t mark;
  uint32_t worker;
  uint16_t port; /* in network order */
  uint64_t hash; /* of a Unix address */
};
_Static_assert(sizeof(struct alias) <= sizeof(struct sockaddr_un), "an alias is a Unix address");

static struct local_name {
  struct local_name *next;
  uint64_t hash;
  struct address name;
} *local_names;
static uint16_t ports_given;

static void write_alias(struct address *real, uint16_t port, uint64_t hash) {
  uint32_t worker = muzz_os_forked ? os_ledger->worker : muzz_syscall(SYS_getpid);
  *(struct alias *)&real->local = (struct alias){AF_UNIX, 0, MARK, worker, port, hash};
  real->size = sizeof(struct alias);
}

void os_next_port(struct address *real) {
  write_alias(real, __builtin_bswap16(FIRST_EPHEMERAL_PORT + ports_given++ % 20000), 0);
}

static bool on_this_machine(const struct sockaddr *given) {
  const uint8_t *host = (const uint8_t *)&((const struct sockaddr_in *)given)->sin_addr;
  if (given->sa_family == AF_INET6) {
    const struct in6_addr *wide = &((const struct sockaddr_in6 *)given)->sin6_addr;
    if (!IN6_IS_ADDR_V4MAPPED(wide))
      return IN6_IS_ADDR_LOOPBACK(wide) || IN6_IS_ADDR_UNSPECIFIED(wide);
    host = wide->s6_addr + 12;
  }
  return host[0] == IN_LOOPBACKNET || host[0] == 0;
}

static long alias_of_port(const struct sockaddr *given, socklen_t size, struct address *real,
                          bool binding) {
  if (given->sa_family != AF_INET && given->sa_family != AF_INET6) return -EAFNOSUPPORT;
  if (size < (given->sa_family == AF_INET ? sizeof(struct sockaddr_in)
                                          : offsetof(struct sockaddr_in6, sin6_scope_id)))
    return -EINVAL;
  if (!binding && !on_this_machine(given)) return -ENETUNREACH;
  uint16_t port = ((const struct sockaddr_in *)given)->sin_port;
  if (binding && !port)
    os_next_port(real);
  else
    write_alias(real, port, 0);
  return 0;
}

/* A socket with a path also leaves a file there, which programs look for and remove. */
static long hash_of_path(const struct address *name, bool binding, uint64_t *hash) {
  struct place place;
  long result = os_resolve(&place, AT_FDCWD, name->local.sun_path, !binding);
  if (result < 0) return result;
  *hash = os_hash(place.path, place.length);
  if (!binding) return muzz_syscall(SYS_faccessat, AT_FDCWD, os_real_path(&place), F_OK);
  result = os_prepare_creation(&place);
  if (result == 0)
    result = muzz_syscall(SYS_mknodat, AT_FDCWD, os_real_path(&place), S_IFSOCK | 0777, 0);
  return result == -EEXIST ? -EADDRINUSE : result;
}

long os_to_alias(int fd, const struct sockaddr *given, socklen_t size, struct address *real,
                 bool binding) {
  if (size < sizeof given->sa_family) return -EINVAL;
  if (os_descriptor(fd)->flags & OS_IP) return alias_of_port(given, size, real, binding);
  if (given->sa_family != AF_UNIX || size > sizeof real->local) return -EINVAL;
  muzz_fill(real, 0, sizeof *real);
  muzz_copy(&real->local, given, size);
  real->size = size;
  uint64_t hash = os_hash(given, size);
  long result = real->local.sun_path[0] ? hash_of_path(real, binding, &hash) : 0;
  if (result < 0) return result;
  if (binding) {
    struct local_name *entry = muzz_allocate(sizeof *entry);
    entry->next = local_names;
    entry->hash = hash;
    muzz_copy(&entry->name, real, sizeof *real);
    local_names = entry;
  }
  write_alias(real, 0, hash);
  return 0;
}

static void hand_back(const void *address, socklen_t length, void *buffer, socklen_t *size) {
  muzz_copy(buffer, address, OS_MIN(length, *size));
  *size = length;
}

void os_from_alias(int fd, const struct address *real, void *buffer, socklen_t *size) {
  if (!buffer) return;
  const struct alias *alias = (const struct alias *)&real->local;
  bool named = real->size == sizeof *alias && alias->mark == MARK;
  uint16_t port = named ? alias->port : 0;
  unsigned flags = os_descriptor(fd)->flags;
  if (flags & OS_INET) {
    struct sockaddr_in narrow = {.sin_family = AF_INET, .sin_port = port};
    narrow.sin_addr.s_addr = named ? __builtin_bswap32(INADDR_LOOPBACK) : 0;
    return hand_back(&narrow, sizeof narrow, buffer, size);
  }
  if (flags & OS_INET6) {
    struct sockaddr_in6 wide = {.sin6_family = AF_INET6, .sin6_port = port};
    wide.sin6_addr.s6_addr[15] = named;
    return hand_back(&wide, sizeof wide, buffer, size);
  }
  for (const struct local_name *entry = local_names; named && entry; entry = entry->next)
    if (entry->hash == alias->hash)
      return hand_back(&entry->name.local, entry->name.size, buffer, size);
  hand_back(&real->local, real->size, buffer, size);
}
