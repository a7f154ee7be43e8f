//go:build cuda && cgo

package weft

// #include "cuda/cuda_backend.h"
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"strings"

	"github.com/weft/weft/cuda"
	"github.com/weft/weft/internal/hostmem"
)

// gpu is the backend of the "cuda" device: a thin binding of cuda/cuda_backend.h.
//
// cgo moves whatever C is given a pointer to onto the heap, so the calls of a decode step
// pass memory that is there already.
type gpu struct {
	handle C.weft_device

	spans []C.weft_span // reused by setBatch
	pages []int32
}

var statusKinds = map[C.weft_status]error{
	C.WEFT_ERROR_INVALID:       ErrInvalid,
	C.WEFT_ERROR_CLOSED:        ErrClosed,
	C.WEFT_ERROR_UNAVAILABLE:   ErrUnavailable,
	C.WEFT_ERROR_OUT_OF_MEMORY: ErrOutOfMemory,
	C.WEFT_ERROR_DEVICE:        ErrDevice,
}

// check makes one call into the library. It stays on one thread, which is where the message is left.
func check(call func() C.weft_status) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	status := call()
	if status == C.WEFT_OK {
		return nil
	}
	return errorf(statusKinds[status], "%s", withoutOpeners.Replace(C.GoString(C.weft_last_error())))
}

// withoutOpeners drops the names of the functions whose failures are about the machine, and are read by its users.
var withoutOpeners = strings.NewReplacer("weft_device_open: ", "", "weft_group_new: ", "")

func openCUDA(opt Options) (backend, error) {
	if built, want := C.GoString(C.weft_source_hash()), cuda.SourceHash(); built != want {
		return nil, errorf(ErrDevice, "the linked kernel library was built from other sources (%.12s, not %.12s); rebuild through tools/cudabuild", built, want)
	}
	var handle C.weft_device
	if err := check(func() C.weft_status { return C.weft_device_open(C.int32_t(min(opt.GPU, maxDim)), &handle) }); err != nil {
		return nil, err
	}
	g := &gpu{handle: handle}
	if opt.BatchInvariant {
		if err := check(func() C.weft_status { return C.weft_device_make_batch_invariant(handle) }); err != nil {
			return nil, errors.Join(err, g.Close())
		}
	}
	return g, nil
}

func (g *gpu) Close() error {
	return check(func() C.weft_status { return C.weft_device_close(g.handle) })
}

func (g *gpu) sync() error {
	return check(func() C.weft_status { return C.weft_device_sync(g.handle) })
}

func (g *gpu) info() (Info, error) {
	info := C.weft_info{size: C.sizeof_weft_info}
	if err := check(func() C.weft_status { return C.weft_device_info(g.handle, &info) }); err != nil {
		return Info{}, err
	}
	total, free := int64(info.total_memory), int64(info.free_memory)
	if info.integrated != 0 {
		// CUDA counts the page cache as used, though the kernel gives it up on demand. Downloading
		// a model fills that cache, which would then seem to leave no room for the model.
		free = min(max(free, hostmem.MachineFree()), total)
	}
	return Info{
		Backend:           "cuda",
		Name:              C.GoString(&info.name[0]),
		TotalMemory:       total,
		FreeMemory:        free,
		Emulated:          info.emulated != 0,
		ComputeCapability: int(info.compute_capability),
		Driver:            fmt.Sprintf("%d.%d", info.driver_version/1000, info.driver_version%1000/10),
		Compiler:          C.GoString(&info.compiler[0]),
		SourceHash:        cuda.SourceHash(),
		FP8Products:       info.fp8_products != 0,
	}, nil
}

func (g *gpu) stats() (Stats, error) {
	stats := C.weft_stats{size: C.sizeof_weft_stats}
	err := check(func() C.weft_status { return C.weft_device_stats(g.handle, &stats) })
	return Stats{
		BytesWritten: int64(stats.bytes_written),
		BytesRead:    int64(stats.bytes_read),
		Replays:      int64(stats.replays),
		Launches:     int64(stats.launches),
		MemoryInUse:  int64(stats.memory_in_use),
	}, err
}

// Name completes op.Kernels; info asks the library instead.
func (g *gpu) Name() string { return "CUDA" }
