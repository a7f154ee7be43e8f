package runner

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/weft/weft/tools/internal/witness"
)

// baselineFolder holds the committed baselines, one a card. It is relative to the repository's root.
const baselineFolder = "cuda/baselines"

// baseline is the saved speed of one card. Saving a part of the benchmarks adds a recording, so that every timing
// stays beside the ceiling that was measured with it.
type baseline struct {
	Card       string      `json:"card"`
	Recordings []recording `json:"recordings"`
}

// recording is what one `witness bench -save` measured.
type recording struct {
	Date       string   `json:"date"`
	SourceHash string   `json:"source_hash,omitempty"`
	Compiler   string   `json:"compiler,omitempty"`
	Driver     string   `json:"driver,omitempty"`
	Probes     []timing `json:"ceiling_probes"`
	Benchmarks []timing `json:"benchmarks"`
}

type timing struct {
	Family string  `json:"family"`
	Name   string  `json:"name"`
	Micros float64 `json:"microseconds"`
	Spread float64 `json:"spread"` // as a share of Micros
}

// cardOf names what a baseline is good for: one kind of device, running one set of kernels.
func cardOf(target *witness.Target) string {
	if target.Variant == "" {
		return target.Info.Name
	}
	return target.Info.Name + " @" + target.Variant
}

var nameWord = regexp.MustCompile(`[a-z0-9_]+`)

func baselinePath(card string) string {
	return filepath.Join(baselineFolder, strings.Join(nameWord.FindAllString(strings.ToLower(card), -1), "-")+".json")
}

func readBaseline(path, card string) (*baseline, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	b, err := parseBaseline(text)
	if err != nil {
		return nil, fmt.Errorf("%s is not a baseline: %w", path, err)
	}
	if b.Card != card {
		return nil, fmt.Errorf("%s is the baseline of %q, and this is %q", path, b.Card, card)
	}
	return b, nil
}

func parseBaseline(text []byte) (*baseline, error) {
	var b baseline
	if err := json.Unmarshal(text, &b); err != nil {
		return nil, err
	}
	if b.Card == "" || len(b.Recordings) == 0 {
		return nil, errors.New(`it needs a "card" and "recordings"`)
	}
	seen := map[string]bool{}
	for i, r := range b.Recordings {
		if len(r.Probes) == 0 || len(r.Benchmarks) == 0 {
			return nil, fmt.Errorf(`recording %d needs "ceiling_probes" and "benchmarks"`, i+1)
		}
		for _, t := range slices.Concat(r.Probes, r.Benchmarks) {
			if t.Name == "" || t.Micros <= 0 || t.Spread < 0 {
				return nil, fmt.Errorf("%q takes %v microseconds with a spread of %v: want a name, a positive time and no negative spread",
					t.Name, t.Micros, t.Spread)
			}
		}
		for _, t := range r.Benchmarks {
			if seen[t.Name] {
				return nil, fmt.Errorf("it lists %s twice", t.Name)
			}
			seen[t.Name] = true
		}
	}
	return &b, nil
}

// timingObject matches a timing as MarshalIndent lays it out. A JSON string holds no line end, so none can match.
var timingObject = regexp.MustCompile(`\{\n *("family": .*,)\n *(.*,)\n *(.*,)\n *(.*)\n *\}`)

// write gives each timing one line, so that a diff is easy to read.
func (b *baseline) write(path string) error {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(b); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, timingObject.ReplaceAll(text.Bytes(), []byte("{$1 $2 $3 $4}")), 0o644)
}

// replace puts r in the place of all that the selection covers, and keeps the rest.
func (b *baseline) replace(selection witness.Selection, r recording) {
	for i := range b.Recordings {
		old := &b.Recordings[i]
		old.Benchmarks = slices.DeleteFunc(old.Benchmarks, func(t timing) bool {
			return t.selected(selection) || indexOf(r.Benchmarks, t.Name) >= 0 // it may have changed its family
		})
	}
	b.Recordings = append(slices.DeleteFunc(b.Recordings, func(old recording) bool { return len(old.Benchmarks) == 0 }), r)
}

func (t timing) selected(s witness.Selection) bool {
	return (s.Family == "" || s.Family == t.Family) && (s.Run == nil || s.Run.MatchString(t.Name))
}

func indexOf(timings []timing, name string) int {
	return slices.IndexFunc(timings, func(t timing) bool { return t.Name == name })
}

// typical reduces several passes over the same benchmarks to the median of each. Its spread is the range of the
// passes, unless the samples within the median pass lay further apart.
func typical(passes [][]witness.Measurement) []timing {
	timings := make([]timing, len(passes[0]))
	for i := range timings {
		var all []witness.Measurement
		for _, pass := range passes {
			all = append(all, pass[i])
		}
		slices.SortFunc(all, func(a, b witness.Measurement) int { return cmp.Compare(a.Micros, b.Micros) })
		fastest, median, slowest := all[0], all[len(all)/2], all[len(all)-1]
		spread := max(median.Spread, (slowest.Micros-fastest.Micros)/median.Micros)
		timings[i] = timing{Family: median.Family, Name: median.Name, Micros: rounded(median.Micros, 4), Spread: rounded(spread, 2)}
	}
	return timings
}

func rounded(x float64, digits int) float64 {
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'g', digits, 64), 64) // it parses what it formats
	return x
}
