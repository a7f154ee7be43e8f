package witness

import (
	"slices"
	"strconv"

	"github.com/weft/weft"
	"github.com/weft/weft/internal/op"
)

// The oracle does not round x. So one witness has an x that e4m3 holds exactly, and a floor that shows the finest mistake.
// The other has any x, and a floor that allows for its rounding.
var (
	_ = register(Witness{Name: "prefill-fp8", Family: FamilyPrefill, cases: exactFP8Cases, benches: fp8Benches})
	_ = register(Witness{Name: "prefill-fp8-rounded", Family: FamilyPrefill, cases: roundedFP8Cases})
)

var (
	fp8Products    = format{dtype: weft.FP8_B128, fp8Products: true}
	fp8RowProducts = format{dtype: weft.FP8_B128, fp8Products: true, rowScales: true}
)

// fp8ScaleBytes come before the codes of a block.
const fp8ScaleBytes = 4

// storedAs is stored for a format. One with FP8 products gets neither of the two codes that are NaN to those.
func (t *trial) storedAs(f format, count int, sigma float64) []byte {
	data := t.stored(f.dtype, count, sigma)
	_, blockBytes := op.FP8_B128.Block()
	for i := 0; f.fp8Products && i < len(data); i++ {
		if i%blockBytes >= fp8ScaleBytes && data[i]&0x7f == 0x7f {
			data[i]--
		}
	}
	return data
}

// shareRowScales gives every block of FP8 rows the scale of its row's first.
func shareRowScales(data []byte, rowBytes int) {
	_, blockBytes := op.FP8_B128.Block()
	for at := 0; at < len(data); at += blockBytes {
		copy(data[at:at+fp8ScaleBytes], data[at-at%rowBytes:])
	}
}

func exactFP8Cases() (cases []testCase) {
	for _, rows := range []int{9, 19, 40, 100, 250} {
		cases = append(cases, mul(fp8Products, rows, 800, 140).with(withBias|withResidual).on(eightBit).at(quickIf(rows == 250)).onOneSM())
	}
	return append(cases,
		mul(fp8Products, 20, 2048, 19).on(eightBit).at(small),
		mul(fp8Products, 70, 288, 24).and(f16, 8).and(bf16, 4).and(fp8, 12).on(eightBit).at(small),
		mul(fp8Products, 20, 256, 16).sized(1e7).on(eightBit).at(small), mul(fp8Products, 20, 256, 16).sized(1e-12).on(eightBit).at(small),
		mul(fp8RowProducts, 100, 2400, 140).with(withBias|withResidual).on(eightBit).at(quick).onOneSM(),
		mul(fp8RowProducts, 250, 14336, 16).on(eightBit).at(small).onOneSM(),
		mul(fp8RowProducts, 100, 512, 24).and(fp8Products, 12).on(eightBit).at(small).onOneSM(),
		testCase{"relay-in-any-order", small, checkFP8Relay},
		mul(fp8RowProducts, 1300, 4096, 4096).with(withResidual|inPlace).on(eightBit).at(large),
		mul(fp8RowProducts, 1024, 14336, 4096).on(eightBit).at(large),
		mul(fp8Products, 300, 14336, 4096).with(withResidual|inPlace).on(eightBit).at(large))
}

func roundedFP8Cases() []testCase {
	return []testCase{
		{"is-used", quick, checkFP8IsUsed},
		mul(fp8Products, 70, 512, 64).gated(fp8Products).with(withNorm).at(quick),
		mul(fp8RowProducts, 100, 1280, 64).gated(fp8RowProducts).at(small).onOneSM(),
		mul(fp8RowProducts, 100, 512, 64).gated(fp8Products).at(small).onOneSM(),
		mix(200, 256, 4, 2, allOf(fp8RowProducts, 256)).at(small),
		mul(fp8Products, 20, 512, 64).gated(fp8).with(withNorm).at(small),
		mul(fp8Products, 20, 512, 64).on(mixedSizes).at(small), mul(fp8Products, 20, 512, 64).with(withNorm).on(outliers).at(small),
		mix(40, 256, 4, 2, allOf(fp8Products, 128)).sharing(feedForward{128, fp8, fp8Products, fp8Products}).with(withNorms).at(small),
		dense(40, 96, allOf(fp8Products, 512), 0, mixedSizes).at(small), dense(300, 4096, allOf(fp8Products, 14336), withNorms, "").at(large),
		llama8B.qkv(fp8Products, 600).at(large), llama8B.gateUp(fp8Products, 128).at(large),
		mix(700, 2048, 32, 8, allOf(fp8Products, 768)).with(withNorms).at(large),
	}
}

// checkFP8IsUsed requires that allowing FP8 products changes a result where the device has them, and nowhere else.
func checkFP8IsUsed(t *trial) {
	const rows, k, n = 20, 256, 64
	t.setCoarse(t.target.Info.Backend != "cuda")
	values, allowed := t.activations(rows, k, ""), t.matrix(fp8Products, n, k)
	plain := allowed
	plain.format = fp8
	x, with, without := t.input(rows, k, values), t.output(rows, n), t.output(rows, n)
	withWeight, withoutWeight := t.upload(allowed), t.upload(plain)
	t.run(func(o *weft.Ops) error { return o.MatMul(with.Tensor, x, withWeight, weft.MatMulOptions{}) })
	t.run(func(o *weft.Ops) error { return o.MatMul(without.Tensor, x, withoutWeight, weft.MatMulOptions{}) })
	t.compare("out", with.floats(), t.times(values, allowed), n)
	differs := !slices.Equal(with.floats(), without.floats())
	t.require(differs == t.target.hasWgmma(), "FP8 products changed the result: %v; want %v", differs, !differs)
}

// checkFP8Relay runs a relay that is cut between two bulks. Whether a block takes up the head that another leaves
// depends on their order, which the emulator draws from its seed. It must not change a bit.
func checkFP8Relay(t *trial) {
	const rows, k, n = 100, 3328, 640
	t.setCoarse(mul(fp8RowProducts, rows, k, n).coarse(t.target))
	values, m := t.activations(rows, k, eightBit), t.matrix(fp8RowProducts, n, k)
	var first []float32
	for seed := range 4 {
		t.reopen(map[string]string{envSMs: "3", envSeed: strconv.Itoa(seed)})
		x, out, weight := t.plain(rows, k, values), t.tensor(weft.F32, rows, n), t.upload(m)
		t.must(t.dev.MatMul(out, x, weight, weft.MatMulOptions{}))
		got := make([]float32, rows*n)
		t.must(out.ReadFloats(got))
		if first == nil {
			first = got
		}
		t.require(slices.Equal(got, first), "the order of the blocks changed the result, with seed %d", seed)
	}
	t.compare("out", first, t.times(values, m), n)
}

func fp8Benches() []benchmark {
	return append(layerBenches(llama8B, fp8Products, 512, 4096), layerBenches(llama8B, fp8RowProducts, 4096)...)
}
