#define _DEFAULT_SOURCE
#include "sockets.h"

#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* ---- Choosing an interface ---- */

/* The filter is NCCL_SOCKET_IFNAME: prefixes of names, between commas. After a leading ^ they are the interfaces to
 * leave out, and after a = they are whole names. */
static bool passes(const char *filter, const char *name) {
    bool excluding = *filter == '^';
    filter += excluding;
    bool whole = *filter == '=';
    filter += whole;
    while (*filter) {
        size_t length = strcspn(filter, ",");
        if (length > 0 && strncmp(filter, name, length) == 0 && (!whole || name[length] == '\0')) return !excluding;
        filter += length + (filter[length] == ',');
    }
    return excluding;
}

bool emu_own_address(struct sockaddr_in *address) {
    const char *filter = getenv("NCCL_SOCKET_IFNAME");
    struct ifaddrs *all;
    if (getifaddrs(&all) != 0) return false;
    const struct ifaddrs *best = NULL;
    for (const struct ifaddrs *next = all; next; next = next->ifa_next) {
        if (!next->ifa_addr || next->ifa_addr->sa_family != AF_INET || !(next->ifa_flags & IFF_UP)) continue;
        if (filter && *filter && !passes(filter, next->ifa_name)) continue;
        if (!best || (best->ifa_flags & IFF_LOOPBACK)) best = next;
    }
    bool found = best != NULL;
    if (found) memcpy(address, best->ifa_addr, sizeof *address);
    freeifaddrs(all);
    return found;
}

/* ---- Connecting ---- */

static bool await_ready(int socket, short event, int stop, int patience) {
    struct pollfd watched[] = {{.fd = socket, .events = event}, {.fd = stop, .events = POLLIN}};
    int ready = poll(watched, 2, patience);
    while (ready < 0 && errno == EINTR) ready = poll(watched, 2, patience);
    return ready > 0 && watched[1].revents == 0;
}

void emu_await_stop(int stop) { (void)await_ready(-1, 0, stop, EMU_FOREVER); }

static bool should_retry(void) { return errno == EAGAIN || errno == EINTR; }

/* Returns the socket if `usable`, and otherwise closes it. */
static int keep_if(bool usable, int socket) {
    if (usable) return socket;
    if (socket >= 0) close(socket);
    return -1;
}

static int prepared(int socket) {
    const int on = 1;
    bool done = socket >= 0 && fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 && fcntl(socket, F_SETFL, O_NONBLOCK) == 0 &&
                setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0;
    return keep_if(done, socket);
}

int emu_listen(struct sockaddr_in *address) {
    int listener = prepared(socket(AF_INET, SOCK_STREAM, 0));
    socklen_t size = sizeof *address;
    address->sin_port = 0;
    bool listening = listener >= 0 && bind(listener, (struct sockaddr *)address, size) == 0 &&
                     listen(listener, SOMAXCONN) == 0 && getsockname(listener, (struct sockaddr *)address, &size) == 0;
    return keep_if(listening, listener);
}

int emu_accept(int listener, int stop) {
    while (await_ready(listener, POLLIN, stop, EMU_FOREVER)) {
        int accepted = accept(listener, NULL, NULL);
        if (accepted >= 0 || !(should_retry() || errno == ECONNABORTED)) return prepared(accepted);
    }
    return -1;
}

int emu_connect(const struct sockaddr_in *address, int stop) {
    int link = prepared(socket(AF_INET, SOCK_STREAM, 0));
    if (link < 0) return -1;
    bool begun = connect(link, (const struct sockaddr *)address, sizeof *address) == 0 || errno == EINPROGRESS;
    int error = 0;
    socklen_t size = sizeof error;
    bool answered = begun && await_ready(link, POLLOUT, stop, EMU_FOREVER) &&
                    getsockopt(link, SOL_SOCKET, SO_ERROR, &error, &size) == 0;
    return keep_if(answered && error == 0, link);
}

/* ---- Sending and receiving ---- */

bool emu_send(int socket, const void *data, size_t bytes, int stop) {
    for (size_t done = 0; done < bytes;) {
        if (!await_ready(socket, POLLOUT, stop, EMU_FOREVER)) return false;
        ssize_t sent = send(socket, (const uint8_t *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && !should_retry()) return false;
        if (sent > 0) done += (size_t)sent;
    }
    return true;
}

bool emu_receive(int socket, void *data, size_t bytes, int stop, int patience) {
    for (size_t done = 0; done < bytes;) {
        if (!await_ready(socket, POLLIN, stop, patience)) return false;
        ssize_t received = recv(socket, (uint8_t *)data + done, bytes - done, 0);
        if (received == 0 || (received < 0 && !should_retry())) return false;
        if (received > 0) done += (size_t)received;
    }
    return true;
}
