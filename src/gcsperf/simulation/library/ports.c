/* Notes which process has which port, and leads an emulator's port to the store. */
#include "library.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

/* The port lies in the same place in both kinds of address. */
typedef union {
  struct sockaddr any;
  struct sockaddr_in four;
  struct sockaddr_in6 six;
} Address;

static void note_port(int socket, int32_t *owners) {
  Address address = {0};
  socklen_t size = sizeof address;
  int saved_errno = errno;
  if (!getsockname(socket, &address.any, &size) &&
      (address.any.sa_family == AF_INET || address.any.sa_family == AF_INET6))
    owners[ntohs(address.four.sin_port)] = (int32_t)(this_process - table->processes) + 1;
  errno = saved_errno;
}

/* Returns whether an address is that of a server which is neither the store nor the program's. */
static bool is_outside(const struct sockaddr *address) {
  if (address->sa_family != AF_INET && address->sa_family != AF_INET6) return false;
  uint16_t port = ntohs(((const struct sockaddr_in *)address)->sin_port);
  return port && port != table->store_port && !table->listened_to_by[port];
}

static bool is_local(const Address *address) {
  const struct in6_addr *six = &address->six.sin6_addr;
  if (address->any.sa_family == AF_INET6)
    return IN6_IS_ADDR_LOOPBACK(six) || IN6_IS_ADDR_UNSPECIFIED(six) ||
           (IN6_IS_ADDR_V4MAPPED(six) && six->s6_addr[12] == IN_LOOPBACKNET);
  uint32_t four = ntohl(address->four.sin_addr.s_addr);
  return address->any.sa_family == AF_INET && (four == INADDR_ANY || four >> 24 == IN_LOOPBACKNET);
}

/* The port of --perf-emulator, and that of the store. */
static unsigned emulators_port, stores_port;

__attribute__((constructor)) static void read_the_ports(void) {
  const char *ports = getenv("_GCSPERF_EMULATOR");
  if (ports) sscanf(ports, "%u %u", &emulators_port, &stores_port);
}

static void lead_to_the_store(Address *address) {
  address->four.sin_port = htons((uint16_t)stores_port);
  if (address->any.sa_family == AF_INET) address->four.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  else inet_pton(AF_INET6, "::ffff:127.0.0.1", &address->six.sin6_addr);
}

/* The store knows a connection by its port, and so learns which process sent a request. */
EXPORT int connect(int socket, __CONST_SOCKADDR_ARG address, socklen_t size) {
  Address copy = {0};
  if (address.__sockaddr__ && size <= sizeof copy) memcpy(&copy, address.__sockaddr__, size);
  uint16_t local_port = is_local(&copy) ? ntohs(copy.four.sin_port) : 0;
  if (local_port && local_port == emulators_port) {
    lead_to_the_store(&copy);
    address.__sockaddr__ = &copy.any;
  } else if (table && local_port >= IPPORT_RESERVED && local_port != table->store_port) {
    table->other_port = local_port;
  }
  int result = NEXT(connect)(socket, address, size);
  if (table) note_port(socket, table->connected_by);
  if (table && (!result || errno == EINPROGRESS) && is_outside(address.__sockaddr__))
    table->has_outside_server = 1;
  return result;
}

/* A server within the program is on the virtual clock too, unlike any other. */
EXPORT int listen(int socket, int backlog) {
  int result = NEXT(listen)(socket, backlog);
  if (table && !result) note_port(socket, table->listened_to_by);
  return result;
}
