package runner

import (
	"encoding/json"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weft/weft/tools/internal/witness"
)

// fakeCard gives made-up times: each op's usual one, multiplied by the factors whose keys are in its name.
type fakeCard struct {
	factors map[string]float64
	once    map[string]float64 // factors that hold for an op's first timing alone
	spread  float64
	without string // a benchmark that this build lacks
	broken  string // a benchmark that fails
}

type fakeOp struct {
	family, name          string
	micros, bytes, tflops float64
}

// An op's name ends in its bound, so that one factor can slow all that the bound governs.
var (
	fakeProbes = []fakeOp{
		{"memory", "probe1-memory", 100, 3e8, 0}, {"memory", "probe2-memory", 100, 2.9e8, 0},
		{"arithmetic", "probe1-arithmetic", 100, 1e6, 0.07}, {"arithmetic", "probe2-arithmetic", 100, 1e6, 0.04},
		{"launch", "probe1-launch", 1, 100, 0}, {"launch", "probe2-launch", 1.5, 100, 0},
	}
	fakeBenchmarks = []fakeOp{
		{"awq", "stream-memory", 50, 1e8, 0}, {"awq", "product-arithmetic", 300, 1e6, 0.15}, {"argmax", "tiny-launch", 2, 1e3, 0},
	}
)

func (f *fakeCard) measure(op fakeOp) witness.Measurement {
	micros := op.micros
	for part, factor := range f.factors {
		if strings.Contains(op.name, part) {
			micros *= factor
		}
	}
	if factor, ok := f.once[op.name]; ok {
		micros *= factor
		delete(f.once, op.name)
	}
	if op.name == f.broken {
		return witness.Measurement{Family: op.family, Name: op.name, Error: "planted"}
	}
	return witness.Measurement{
		Family: op.family, Name: op.name, Micros: micros, Spread: f.spread, GBps: op.bytes / micros / 1e3, TFLOPs: op.tflops / micros * 1e6,
	}
}

func (f *fakeCard) Ceiling(time.Duration) (witness.Ceiling, error) {
	c := witness.Ceiling{LaunchMicros: 1e9}
	for _, op := range fakeProbes {
		m := f.measure(op)
		c.GBps, c.TFLOPs, c.LaunchMicros = max(c.GBps, m.GBps), max(c.TFLOPs, m.TFLOPs), min(c.LaunchMicros, m.Micros)
		c.Probes = append(c.Probes, m)
	}
	return c, nil
}

func (f *fakeCard) Bench(s witness.Selection, _ time.Duration) iter.Seq[witness.Measurement] {
	var ran []witness.Measurement
	for _, op := range fakeBenchmarks {
		if op.name != f.without && (timing{Family: op.family, Name: op.name}).selected(s) {
			ran = append(ran, f.measure(op))
		}
	}
	return slices.Values(ran)
}

const fakeName, fakePath = "Fake H1 80GB", "cuda/baselines/fake-h1-80gb.json"

// expect runs `witness bench` on the card, and checks the exit status and that the output says all of the texts.
func (f fakeCard) expect(t *testing.T, line string, status int, says ...string) string {
	t.Helper()
	var out strings.Builder
	b := &bencher{command: &command{stdout: &out, stderr: &out}, timer: &f}
	got := exitUsage
	if b.parseFlags(strings.Fields(line)) {
		got = b.run(fakeName)
	}
	if got != status || slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(out.String(), text) }) {
		t.Errorf("bench %s: exit %d; want %d and %q in:\n%s", line, got, status, says, &out)
	}
	return out.String()
}

type factors = map[string]float64

func TestComparison(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeCard{}.expect(t, "", exitPass, "Nothing was compared")
	fakeCard{}.expect(t, "-save", exitPass, "Saved 3 benchmarks in "+filepath.FromSlash(fakePath))
	for name, c := range map[string]struct {
		card   fakeCard
		line   string
		status int
		says   string
	}{
		"no change":                      {fakeCard{}, "", exitPass, "3 the same, 0 faster, 0 slower"},
		"within the tolerance":           {fakeCard{factors: factors{"stream": 1.04}}, "", exitPass, "3 the same"},
		"a regression":                   {fakeCard{factors: factors{"stream": 1.08}}, "", exitFail, "FAIL: stream-memory takes 8.0% longer"},
		"a wider tolerance":              {fakeCard{factors: factors{"stream": 1.08}}, "-tolerance 0.1", exitPass, "3 the same"},
		"no comparison":                  {fakeCard{factors: factors{"stream": 2}}, "-compare=false", exitPass, "stream-memory"},
		"another family":                 {fakeCard{factors: factors{"stream": 2}}, "-family argmax", exitPass, "1 the same"},
		"a gain":                         {fakeCard{factors: factors{"stream": 0.8}}, "", exitPass, "2 the same, 1 faster"},
		"within the spread":              {fakeCard{factors: factors{"stream": 1.08}, spread: 0.05}, "", exitPass, "3 the same"},
		"beyond any spread":              {fakeCard{factors: factors{"stream": 1.2}, spread: 3}, "", exitFail, "FAIL: stream-memory"},
		"a hiccup":                       {fakeCard{once: factors{"stream-memory": 3}}, "", exitPass, "timing 1 again"},
		"a hiccup in the ceiling":        {fakeCard{once: factors{"probe1-launch": 2, "probe2-launch": 2}}, "", exitPass, "timing 1 again"},
		"a slower card":                  {fakeCard{factors: factors{"": 1.12}}, "", exitPass, "3 the same"},
		"slower arithmetic alone":        {fakeCard{factors: factors{"arithmetic": 1.12}}, "", exitPass, "3 the same"},
		"another bound is no excuse":     {fakeCard{factors: factors{"arithmetic": 1.12, "stream": 1.12}}, "", exitFail, "FAIL: stream-memory"},
		"a faster card hides nothing":    {fakeCard{factors: factors{"memory": 0.9, "stream": 1.1}}, "", exitFail, "FAIL: stream-memory"},
		"a slower probe hides nothing":   {fakeCard{factors: factors{"probe1-memory": 1.12, "stream": 1.12}}, "", exitFail, "FAIL: stream-memory"},
		"a faster probe accuses nothing": {fakeCard{factors: factors{"probe1-memory": 0.7}}, "", exitPass, "3 the same"},
		"everything is much slower":      {fakeCard{factors: factors{"": 1.5}}, "", exitFail, "6 slower"},
		"a ceiling has fallen":           {fakeCard{factors: factors{"memory": 1.18}}, "", exitFail, "both probes of ceiling/memory take 18% longer"},
		"a launch's jitter":              {fakeCard{factors: factors{"tiny": 1.12}}, "", exitPass, "3 the same"},
		"a slower small kernel":          {fakeCard{factors: factors{"tiny": 1.25}}, "", exitFail, "FAIL: tiny-launch"},
		"a benchmark was removed":        {fakeCard{without: "tiny-launch"}, "", exitFail, "tiny-launch is in the baseline, but"},
		"a benchmark fails":              {fakeCard{broken: "tiny-launch"}, "", exitFail, "FAIL: tiny-launch: planted"},
		"JSON":                           {fakeCard{factors: factors{"stream": 2}}, "-json", exitFail, `"slower"`},
	} {
		t.Run(name, func(t *testing.T) { c.card.expect(t, c.line, c.status, c.says) })
	}
}

func TestSavingAPartKeepsTheRest(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeCard{}.expect(t, "-save -family awq", exitPass, "Saved 2")
	fakeCard{}.expect(t, "", exitSkip, "tiny-launch is not in the baseline")

	// Each part is held to the ceiling of its own day.
	fakeCard{factors: factors{"": 1.12}}.expect(t, "-save -run stream|tiny", exitPass, "Saved 2")
	fakeCard{}.expect(t, "", exitPass, "3 the same")
	fakeCard{factors: factors{"stream": 1.08, "product": 1.08}}.expect(t, "", exitFail, "FAIL: stream-memory", "FAIL: product-arithmetic")

	fakeCard{broken: "stream-memory", factors: factors{"tiny": 9}}.expect(t, "-save", exitFail, "nothing was saved")
	fakeCard{}.expect(t, "", exitPass, "3 the same")

	fakeCard{without: "tiny-launch"}.expect(t, "-save", exitPass)
	if b, err := readBaseline(fakePath, fakeName); err != nil || len(b.Recordings) != 1 || len(b.Recordings[0].Benchmarks) != 2 {
		t.Errorf("after saving everything: %+v, %v", b, err)
	}
}

func TestTheMedianPassIsSavedWithItsSpread(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeCard{once: factors{"stream-memory": 0.94}}.expect(t, "-save", exitPass)
	text, err := os.ReadFile(fakePath)
	if want := `{"family": "awq", "name": "stream-memory", "microseconds": 50, "spread": 0.06}`; err != nil || !strings.Contains(string(text), want) {
		t.Errorf("%v: no %s in\n%s", err, want, text)
	}
	fakeCard{factors: factors{"stream": 1.1}}.expect(t, "", exitPass, "3 the same")
}

const smallBaseline = `{"card": "Fake H1 80GB", "recordings": [{
	"ceiling_probes": [{"name": "old", "microseconds": 1}], "benchmarks": [{"name": "a", "microseconds": 2}]}]}`

func TestBadBaselines(t *testing.T) {
	t.Chdir(t.TempDir())
	fakeCard{}.expect(t, "-baseline typo.json", exitUsage, "typo.json")
	fakeCard{}.expect(t, "-tolerance NaN", exitUsage, "-tolerance is NaN")
	fakeCard{}.expect(t, "-save -passes 0", exitUsage, "-passes is 0")
	edited := func(old, with string) string { return strings.Replace(smallBaseline, old, with, 1) }
	for says, text := range map[string]string{
		"b.json is not a baseline: unexpected end": smallBaseline[:30],
		`needs a "card"`: "{}",
		`baseline of "Fake A1 80GB", and this is "Fake H1 80GB`: edited("H1", "A1"),
		`"a" takes 0 microseconds`:                              edited("2}", "0}"),
		`needs "ceiling_probes"`:                                edited("ceiling_probes", "probes"),
		"lists a twice":                                         edited("2}", `2}, {"name": "a", "microseconds": 3}`),
	} {
		if err := os.WriteFile("b.json", []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		fakeCard{}.expect(t, "-baseline b.json", exitUsage, says)
		fakeCard{}.expect(t, "-baseline b.json -save", exitUsage, says)
	}
	if err := os.WriteFile("b.json", []byte(smallBaseline), 0o644); err != nil {
		t.Fatal(err)
	}
	fakeCard{}.expect(t, "-baseline b.json", exitFail, "lacks the probe probe1-memory")
}

func TestABaselineOnTheCPU(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cpu.json")
	var out, errs strings.Builder
	args := append(strings.Fields("bench -backend cpu -time 1ms -run ^argmax/rows=1, -json -save -passes 1 -baseline"), path)
	var result benchResult
	if status := Run(args, &out, &errs); status != exitPass || json.Unmarshal([]byte(out.String()), &result) != nil {
		t.Fatalf("exit %d: %s%s", status, &out, &errs)
	}
	b, err := readBaseline(path, result.Device.Name)
	if err != nil {
		t.Fatal(err)
	}
	y, err := newYardstick(b, result.Ceiling, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, v := range append(y.ceilings(), y.benchmark(result.Benchmarks[0])) {
		if v.Outcome != same {
			t.Errorf("against itself: %+v", v)
		}
	}
}

// A committed baseline that has fallen behind the benchmarks would otherwise be noticed only on its card.
func TestCommittedBaselinesListTheBenchmarks(t *testing.T) {
	t.Chdir("../../..")
	paths, _ := filepath.Glob(baselineFolder + "/*.json") // the pattern is a constant
	if len(paths) == 0 {
		t.Skip("no baseline is committed")
	}
	names := witness.BenchmarkNames(witness.Selection{})
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		b, err := parseBaseline(text)
		if err != nil || baselinePath(b.Card) != path {
			t.Fatalf("%s is bad, or is not named after its card: %v", path, err)
		}
		for _, r := range b.Recordings {
			for _, saved := range r.Benchmarks {
				if !slices.Contains(names, saved.Name) {
					t.Errorf("%s holds %s, which is no benchmark", path, saved.Name)
				}
			}
		}
	}
}

func checkRoundTrip(t *testing.T, b *baseline) {
	path := filepath.Join(t.TempDir(), "b.json")
	if err := b.write(path); err != nil {
		t.Fatal(err)
	}
	if got, err := readBaseline(path, b.Card); err != nil || !reflect.DeepEqual(got, b) {
		t.Errorf("wrote %+v, and read %+v, %v", b, got, err)
	}
}

func TestBaselinesSurviveTheirFile(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	timings := func() (all []timing) {
		for range 1 + random.IntN(4) {
			odd := []string{"", "{\n", `"family": `, "$1", "},", "µ"}[random.IntN(6)]
			all = append(all, timing{odd, fmt.Sprint(odd, random.Uint64()), random.ExpFloat64(), random.Float64()})
		}
		return all
	}
	for range 50 {
		b := &baseline{Card: fakeName}
		for range 1 + random.IntN(3) {
			b.Recordings = append(b.Recordings, recording{Probes: timings(), Benchmarks: timings()})
		}
		checkRoundTrip(t, b)
	}
}

func FuzzBaseline(f *testing.F) {
	f.Add([]byte(smallBaseline))
	f.Fuzz(func(t *testing.T, text []byte) {
		if b, err := parseBaseline(text); err == nil {
			checkRoundTrip(t, b)
		}
	})
}
