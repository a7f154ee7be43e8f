package main

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"os"

	"github.com/weft/weft/gguf"
	"github.com/weft/weft/tools/internal/witness"
	"github.com/weft/weft/tools/modeltest"
)

// poolValues bounds how many random values of one type and spread are drawn. Large tensors are pieced together from those.
const poolValues = 1 << 23

type poolKey struct {
	stored gguf.Type
	spread float64
}

// drawPools returns the random blocks that the tensors need.
func drawPools(source *rand.Rand, tensors []tensor) (map[poolKey][]byte, error) {
	pools := map[poolKey][]byte{}
	for _, t := range tensors {
		key, wanted := poolKey{t.Type, t.spread}, gguf.Tensor{Type: t.Type, Shape: []int{int(min(poolValues, countValues(t.Tensor)))}}
		if t.spread == 0 || int64(len(pools[key])) >= countBytes(wanted) {
			continue
		}
		pool, err := witness.RandomWeights(source, t.Type, wanted.Shape[0], t.spread)
		if err != nil {
			return nil, err
		}
		pools[key] = pool
	}
	return pools, nil
}

// writeRandom writes a tensor as ends of the pool. Each begins at a random block, so that rows and experts differ.
func writeRandom(w io.Writer, source *rand.Rand, t tensor, pool []byte) error {
	_, blockBytes := t.Type.Block()
	for left := countBytes(t.Tensor); left > 0; {
		piece := pool[source.IntN(len(pool)/blockBytes)*blockBytes:]
		n, err := w.Write(piece[:min(left, int64(len(piece)))])
		if err != nil {
			return err
		}
		left -= int64(n)
	}
	return nil
}

// write gives the same bytes each time.
func (m model) write(w io.Writer) error {
	tensors, source := m.tensors(), rand.New(rand.NewPCG(1, 2))
	pools, err := drawPools(source, tensors)
	if err != nil {
		return err
	}
	file := modeltest.GGUF{Metadata: m.metadata()}
	for _, t := range tensors {
		file.Tensors = append(file.Tensors, t.Tensor)
	}
	return file.Stream(w, countBytes, func(i int) error {
		t := tensors[i]
		if t.spread > 0 {
			return writeRandom(w, source, t, pools[poolKey{t.Type, t.spread}])
		}
		_, err := w.Write(bytes.Repeat(modeltest.Float32s(t.constant), int(countValues(t.Tensor))))
		return err
	})
}

func (m model) save(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(m.write(file), file.Close())
}
