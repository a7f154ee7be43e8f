/* The TCP under the stand-in for NCCL. Each function that waits takes `stop`, a descriptor that ends the wait by
 * becoming readable. None may be called with the emulator's lock held. */
#ifndef WEFT_EMULATOR_SOCKETS_H
#define WEFT_EMULATOR_SOCKETS_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

enum { EMU_FOREVER = -1 };

/* Finds the address at which other ranks can reach this one. Fails if NCCL_SOCKET_IFNAME allows no interface. */
bool emu_own_address(struct sockaddr_in *address);

/* These three return a socket, or -1. The first listens on a free port of the address, and stores that port in it. */
int emu_listen(struct sockaddr_in *address);
int emu_accept(int listener, int stop);
int emu_connect(const struct sockaddr_in *address, int stop);

bool emu_send(int socket, const void *data, size_t bytes, int stop);
/* Gives up after a silence of `patience` milliseconds. */
bool emu_receive(int socket, void *data, size_t bytes, int stop, int patience);

void emu_await_stop(int stop);

#endif
