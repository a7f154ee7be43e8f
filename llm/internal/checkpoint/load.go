package checkpoint

import (
	"context"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/mmap"
)

// Load runs build on a device, given the result of its survey. After an error the device still
// owns what was loaded. A file that is cut short meanwhile is an error too.
//
// A CPU device repacks into the process's own memory, so each tensor's mapped pages are dropped as
// soon as it has them. A GPU is fed from copies (see stager), and the pages are dropped afterwards.
// A share needs no stager: all the cores gather its part of each matrix from the files, and that is the copy.
func (c *Checkpoint) Load(ctx context.Context, device *weft.Device, onGPU bool, survey *Usage, build func(*Loader)) error {
	l := c.newLoader(ctx, survey.share)
	l.device, l.onGPU = device, onGPU
	if onGPU {
		if survey.magnifiesRounding {
			survey.planHalves()
		}
		var err error
		if !survey.share.IsWhole() {
			l.surveyed = survey.matrices
		} else if l.stager, err = startStager(survey.matrices, stageBytes); err != nil {
			return err
		}
		defer c.background.Go(func() {
			if l.stager != nil {
				l.stager.stop()
			}
			for _, t := range survey.tensors {
				t.release()
			}
		})
	}
	l.run(build)
	l.run((*Loader).checkZeros)
	for _, t := range survey.tensors {
		l.Fail(mmap.CheckWhole(t.data))
	}
	return l.err
}
