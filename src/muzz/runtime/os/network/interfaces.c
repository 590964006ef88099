/* The list of network interfaces. libc would ask the kernel for it through a netlink socket, which
 * a run cannot have. The run's network has only the loopback interface. */
#include "network.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>

/* One block, because that is all that freeifaddrs frees. */
struct interfaces {
  struct ifaddrs narrow, wide;
  struct sockaddr_in narrow_address, narrow_mask;
  struct sockaddr_in6 wide_address, wide_mask;
  char name[IF_NAMESIZE];
};

OS_DISPLACE int getifaddrs(struct ifaddrs **first) {
  UNLESS_IN_CHARGE(getifaddrs, first);
  enum { FLAGS = IFF_UP | IFF_LOOPBACK | IFF_RUNNING };
  struct interfaces *all = malloc(sizeof *all);
  if (!all) return -1;
  *all = (struct interfaces){
      .narrow = {&all->wide, all->name, FLAGS, (void *)&all->narrow_address,
                 (void *)&all->narrow_mask},
      .wide = {NULL, all->name, FLAGS, (void *)&all->wide_address, (void *)&all->wide_mask},
      .narrow_address = {AF_INET, 0, {__builtin_bswap32(INADDR_LOOPBACK)}},
      .narrow_mask = {AF_INET, 0, {__builtin_bswap32(IN_CLASSA_NET)}},
      .wide_address = {AF_INET6, 0, 0, IN6ADDR_LOOPBACK_INIT},
      .wide_mask = {AF_INET6, 0, 0, {.s6_addr32 = {~0U, ~0U, ~0U, ~0U}}},
      .name = "lo",
  };
  *first = &all->narrow;
  return 0;
}
