//go:build linux || darwin

package main

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// keepSendQueueShort stops the kernel from taking megabytes that a slow client has yet to read. With those queued, a write
// waits for a third of them to go, which looks like a stall, and an error event cannot be sent in time. Data that is on its
// way does not count, so a fast client loses nothing.
func keepSendQueueShort(conn net.Conn) {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return
	}
	// A kernel that lacks the option serves all the same.
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 64<<10) })
	}
}
