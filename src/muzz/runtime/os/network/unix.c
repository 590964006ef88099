/* Unix sockets. They are real, but each address is replaced by an abstract name that only this
 * server knows. So workers never compete for one, and no other program can be reached. */
#include "inet.h"
#include "os/files/paths.h"

struct __attribute__((packed)) alias {
  sa_family_t family;
  char abstract;
  uint64_t network;
  uint64_t hash; /* of the target's address */
};

static struct bound_name {
  struct bound_name *next;
  uint64_t hash;
  struct unix_address name;
} *bound_names;

/* A socket with a path also leaves a file there, which programs look for and remove. */
static long hash_of_path(const struct unix_address *name, bool binding, uint64_t *hash) {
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

long os_to_alias(const struct sockaddr *given, socklen_t size, struct unix_address *real,
                 bool binding) {
  if (size < sizeof given->sa_family || size > sizeof real->local || given->sa_family != AF_UNIX)
    return -EINVAL;
  muzz_fill(real, 0, sizeof *real);
  muzz_copy(&real->local, given, size);
  real->size = size;
  /* With no name at all, bind has the kernel pick one, and that is unlike any other. */
  static uint32_t names_picked;
  if (binding && size == sizeof given->sa_family) {
    os_spell(real->local.sun_path + 1, "", 10000 + names_picked++, "");
    real->size += 1 + os_length(real->local.sun_path + 1);
  }
  uint64_t hash = os_hash(&real->local, real->size);
  long result = real->local.sun_path[0] ? hash_of_path(real, binding, &hash) : 0;
  if (result < 0) return result;
  if (real->local.sun_path[0])
    real->size = sizeof given->sa_family + os_length(real->local.sun_path) + 1;
  if (binding) {
    struct bound_name *entry = muzz_allocate(sizeof *entry);
    entry->next = bound_names;
    entry->hash = hash;
    muzz_copy(&entry->name, real, sizeof *real);
    bound_names = entry;
  }
  *(struct alias *)&real->local = (struct alias){AF_UNIX, 0, os_network_name, hash};
  real->size = sizeof(struct alias);
  return 0;
}

void os_from_alias(const struct unix_address *real, void *buffer, socklen_t *size) {
  if (!buffer) return;
  const struct alias *alias = (const struct alias *)&real->local;
  for (const struct bound_name *entry = bound_names; entry; entry = entry->next)
    if (real->size == sizeof *alias && entry->hash == alias->hash)
      return os_hand_back(&entry->name.local, entry->name.size, buffer, size);
  os_hand_back(&real->local, real->size, buffer, size);
}

long os_unix_send(int fd, const struct msghdr *message, int flags) {
  struct msghdr actual = *message;
  struct unix_address real;
  /* Only a datagram socket uses the address. The others refuse it or ignore it. */
  if (message->msg_name && message->msg_namelen) {
    long result = os_to_alias(message->msg_name, message->msg_namelen, &real, false);
    if (result) return result;
    actual.msg_name = &real.local;
    actual.msg_namelen = real.size;
  }
  /* A socket on its way through this one is closed, with no call of ours, if this one is. */
  if (message->msg_controllen && os.touched & OS_TOUCHED_SOCKETS) os_network->passed = true;
  return muzz_syscall(SYS_sendmsg, fd, &actual, flags | MSG_DONTWAIT | MSG_NOSIGNAL);
}

static void adopt(int fd) {
  struct stat status;
  muzz_syscall(SYS_fstat, fd, &status);
  if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
    os_opened(fd, OS_FILE, OS_USERS);
  } else if (S_ISSOCK(status.st_mode)) {
    int type = 0;
    uint16_t index = os_identify_placeholder(fd);
    muzz_syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    bool packets = index ? os_network->endpoints[index].datagrams : type != SOCK_STREAM;
    os_opened(fd, OS_SOCKET, packets ? OS_PACKETS : 0);
    os.descriptors[fd].endpoint = index;
  } else {
    os_opened(fd, OS_PIPE, 0);
  }
  os.descriptors[fd].channel = OS_NETWORK;
}

static void adopt_descriptors(struct msghdr *message) {
  for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    const int *fds = (int *)CMSG_DATA(part);
    for (size_t i = 0; i < (part->cmsg_len - CMSG_LEN(0)) / sizeof *fds; i++) adopt(fds[i]);
  }
}

long os_unix_receive(int fd, struct msghdr *message, int flags) {
  struct msghdr actual = *message;
  struct unix_address real;
  actual.msg_name = &real.local;
  actual.msg_namelen = sizeof real.local;
  long result = muzz_syscall(SYS_recvmsg, fd, &actual, flags | MSG_DONTWAIT);
  if (result < 0) return result;
  real.size = actual.msg_namelen;
  os_from_alias(&real, message->msg_name, &message->msg_namelen);
  message->msg_controllen = actual.msg_controllen;
  message->msg_flags = actual.msg_flags;
  adopt_descriptors(message);
  return result;
}
