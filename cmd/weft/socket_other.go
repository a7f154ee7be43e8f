//go:build !linux && !darwin

package main

import "net"

// keepSendQueueShort has no option to set here.
func keepSendQueueShort(net.Conn) {}
