// Package cpu is the fast pure-Go backend.
//
// Weights are repacked into panels of 16 rows with one row in each vector lane, so a product
// needs no horizontal sums and every output is added up in the order of its inputs. A result
// therefore has the same bits whatever the thread count and whatever else is in the batch.
//
// The inner loops come in sets, one for each instruction set: see loops. Those of x86 are generated.
package cpu

//go:generate go -C ../../tools/x86gen run .

import (
	"fmt"
	"runtime"

	"github.com/weft/weft/internal/op"
)

// maxThreads bounds the goroutines and the working space that a mistaken thread count can cost.
const maxThreads = 1024

// kernels keeps the state of each parallel op in a field, so that no op allocates once warm.
type kernels struct {
	loops   *loops
	pool    *pool
	weights arena

	matMul    matMul
	mixture   mixture
	attention attention
	rowwise   rowwise
	adjuster  adjuster
	sampler   sampler
	scorer    scorer
	sparse    sparse
	recurrent recurrent
	encoder   encoder
	solos     solos
}

// New returns the backend. With threads 0, it has as many workers as GOMAXPROCS.
// It fails if WEFT_MAX_ISA names no instruction set.
func New(threads int) (op.Kernels, error) {
	chosen, err := chosenLoops()
	if err != nil {
		return nil, err
	}
	if threads <= 0 {
		threads = runtime.GOMAXPROCS(0)
	}
	return newKernels(chosen, min(threads, maxThreads)), nil
}

func newKernels(chosen *loops, threads int) *kernels {
	k := &kernels{loops: chosen, pool: newPool(threads)}
	k.matMul = matMul{operand: operand{loops: k.loops}, spaces: make([]matMulSpace, threads)}
	k.mixture = mixture{loops: k.loops, spaces: make([]mixtureSpace, threads)}
	k.attention = attention{loops: k.loops, spaces: make([]attentionSpace, threads)}
	k.rowwise = rowwise{loops: k.loops, spaces: make([]rowSpace, threads)}
	k.sampler = sampler{loops: k.loops, spaces: make([]sampleSpace, threads)}
	k.scorer = scorer{loops: k.loops, spaces: make([][]float32, threads)}
	k.recurrent = recurrent{loops: k.loops, spaces: make([]recurrentSpace, threads)}
	k.encoder.attention = selfAttention{loops: k.loops, spaces: make([]selfAttentionSpace, threads)}
	k.solos.loops, k.solos.players = k.loops, make([]*solo, threads)
	return k
}

func (k *kernels) Name() string {
	if k.pool.workers() == 1 {
		return k.loops.title + ", 1 thread"
	}
	return fmt.Sprintf("%s, %d threads", k.loops.title, k.pool.workers())
}

func (k *kernels) Close() error {
	k.pool.close()
	return nil
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func roundUp(a, b int) int { return ceilDiv(a, b) * b }

// row returns row r of a float32 tensor.
func row(t *op.Tensor, r int) []float32 { return t.F32[r*t.Cols:][:t.Cols] }
