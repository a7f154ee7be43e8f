package main

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"sync"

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

// writeRandom writes so many bytes as ends of the pool. Each begins at a random block, so that rows and experts differ.
func writeRandom(w io.Writer, source *rand.Rand, size int64, pool []byte, blockBytes int) error {
	for left := size; left > 0; {
		piece := pool[source.IntN(len(pool)/blockBytes)*blockBytes:]
		n, err := w.Write(piece[:min(left, int64(len(piece)))])
		if err != nil {
			return err
		}
		left -= int64(n)
	}
	return nil
}

// firstPart matches the name of the first file of a split GGUF.
var firstPart = regexp.MustCompile(`^(.*)-00001-of-(\d{5})\.gguf$`)

// save gives the same bytes each time.
func (m model) save(path string) error {
	if m.recipe.fp8 != nil {
		return m.saveFolder(path)
	}
	tensors, source := m.tensors(), rand.New(rand.NewPCG(1, 2))
	pools, err := drawPools(source, tensors)
	if err != nil {
		return err
	}
	whole, byName := modeltest.GGUF{Metadata: m.metadata()}, map[string]tensor{}
	for _, t := range tensors {
		whole.Tensors, byName[t.Name] = append(whole.Tensors, t.Tensor), t
	}
	saveFile := func(path string, file modeltest.GGUF, source *rand.Rand) error {
		return create(path, func(w io.Writer) error {
			return file.Stream(w, countBytes, func(i int) error { return writeTensor(w, source, byName[file.Tensors[i].Name], pools) })
		})
	}
	match := firstPart.FindStringSubmatch(path)
	if match == nil {
		return saveFile(path, whole, source)
	}
	count, _ := strconv.Atoi(match[2])
	if count < 2 || count > len(tensors) {
		return fmt.Errorf("%s is the first of %d parts; want 2 to %d", path, count, len(tensors))
	}
	parts := whole.Parts(count)
	return sideBySide(count, source, func(i int, own *rand.Rand) error {
		return saveFile(fmt.Sprintf("%s-%05d-of-%05d.gguf", match[1], i+1, count), parts[i], own)
	})
}

func writeTensor(w io.Writer, source *rand.Rand, t tensor, pools map[poolKey][]byte) error {
	if t.spread > 0 {
		_, blockBytes := t.Type.Block()
		return writeRandom(w, source, countBytes(t.Tensor), pools[poolKey{t.Type, t.spread}], blockBytes)
	}
	_, err := w.Write(bytes.Repeat(modeltest.Float32s(t.constant), int(countValues(t.Tensor))))
	return err
}

// sideBySide saves so many files on all the cores, each with random numbers of its own. The system lets only one core at a
// time write to a file.
func sideBySide(files int, source *rand.Rand, save func(i int, own *rand.Rand) error) error {
	errs, cores := make([]error, files), make(chan struct{}, runtime.GOMAXPROCS(0))
	var saving sync.WaitGroup
	for i := range files {
		own := rand.New(rand.NewPCG(source.Uint64(), 0))
		cores <- struct{}{}
		saving.Go(func() {
			errs[i] = save(i, own)
			<-cores
		})
	}
	saving.Wait()
	return cmp.Or(errs...)
}

func create(path string, write func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return cmp.Or(write(file), file.Close())
}
