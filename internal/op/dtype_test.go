package op_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weft/weft/cpuref"
	"github.com/weft/weft/gguf"
	"github.com/weft/weft/internal/op"
)

func TestQuestionsAboutTypes(t *testing.T) {
	for _, c := range []struct {
		dtype               op.DType
		name                string
		known               bool
		weight, blockWeight bool
	}{
		{dtype: op.F16, name: "F16", known: true, weight: true, blockWeight: true},
		{dtype: op.Q4_K, name: "Q4_K", known: true, weight: true, blockWeight: true},
		{dtype: op.AWQ, name: "AWQ", known: true, weight: true},
		{dtype: op.I32, name: "I32", known: true},
		{dtype: 0, name: "DType(0)"},
		{dtype: -1, name: "DType(-1)"},
		{dtype: 1000, name: "DType(1000)"},
	} {
		if got := c.dtype.String(); got != c.name {
			t.Errorf("%s is called %s", c.name, got)
		}
		if got, ok := op.TypeNamed(c.name); ok != c.known || ok && got != c.dtype {
			t.Errorf("TypeNamed(%q) = %v, %v", c.name, got, ok)
		}
		if got := slices.Contains(op.WeightTypes(), c.dtype); got != c.weight {
			t.Errorf("%s is among the weight types: %v", c.name, got)
		}
		if got := c.dtype.IsBlockWeight(); got != c.blockWeight {
			t.Errorf("%s.IsBlockWeight() = %v", c.name, got)
		}
	}
}

// The two public lists are written out in full for their readers, so they are compared and not generated.
func TestPublicConstantsMatchTheTable(t *testing.T) {
	var wantC, wantGo []string
	for _, dtype := range op.Types() {
		wantC = append(wantC, fmt.Sprintf("WEFT_%v = %d", dtype, dtype))
		wantGo = append(wantGo, fmt.Sprintf("%v = DType(op.%v)", dtype, dtype))
	}
	enum := regexp.MustCompile(`\{[^{]*\} weft_dtype;`).FindString(readText(t, "../../cuda/cuda_backend.h"))
	compareConstants(t, "cuda/cuda_backend.h", enum, wantC)
	compareConstants(t, "dtype.go", readText(t, "../../dtype.go"), wantGo)
}

var constant = regexp.MustCompile(`(?m)^\s+(\w+)\s+= ([\w.()]+)`)

func compareConstants(t *testing.T, file, source string, want []string) {
	t.Helper()
	var got []string
	for _, match := range constant.FindAllStringSubmatch(source, -1) {
		got = append(got, match[1]+" = "+match[2])
	}
	for _, line := range want {
		if !slices.Contains(got, line) {
			t.Errorf("%s lacks %s", file, line)
		}
	}
	for _, line := range got {
		if !slices.Contains(want, line) {
			t.Errorf("%s has %s, which is not in the table", file, line)
		}
	}
}

// Package gguf keeps its own sizes, since it also reads types that no backend runs.
func TestGGUFAgreesOnBlockSizes(t *testing.T) {
	ggufTypes := map[string]gguf.Type{}
	for ggufType := range gguf.Type(256) {
		ggufTypes[ggufType.String()] = ggufType
	}
	for _, dtype := range op.Types() {
		values, bytes := dtype.Block()
		ggufType, ok := ggufTypes[dtype.String()]
		if !ok {
			if values > 1 && dtype != op.FP8_B128 && dtype != op.NVFP4_B256 { // those two are our own
				t.Errorf("package gguf has no type %v", dtype)
			}
			continue
		}
		if ggufValues, ggufBytes := ggufType.Block(); ggufValues != values || ggufBytes != bytes {
			t.Errorf("%v has %d values in %d bytes, but in gguf %d in %d", dtype, values, bytes, ggufValues, ggufBytes)
		}
	}
}

// The oracle keeps its own sizes, so that it shares no mistake with a backend. It refuses data of any other length.
func TestOracleAgreesOnBlockSizes(t *testing.T) {
	for _, dtype := range op.WeightTypes() {
		if !dtype.IsBlockWeight() {
			continue
		}
		values, bytes := dtype.Block()
		if err := cpuref.Decode(make([]float32, values), dtype.String(), make([]byte, bytes)); err != nil {
			t.Errorf("cpuref cannot decode one block of %v: %v", dtype, err)
		}
	}
}

func TestOracleDecodesNothingElse(t *testing.T) {
	for ggufType := range gguf.Type(256) {
		name := ggufType.String()
		values, bytes := ggufType.Block()
		decoded := cpuref.Decode(make([]float32, values), name, make([]byte, bytes)) == nil
		if dtype, _ := op.TypeNamed(name); decoded && !dtype.IsBlockWeight() {
			t.Errorf("cpuref decodes %s, which is not in the table", name)
		}
	}
}

func TestDocsListEveryWeightType(t *testing.T) {
	page := readText(t, "../../docs/formats.md")
	for _, dtype := range op.WeightTypes() {
		row := fmt.Sprintf("| %v |", dtype)
		if values, bytes := dtype.Block(); values > 0 {
			row += fmt.Sprintf(" %d | %d | %g |", values, bytes, float64(8*bytes)/float64(values))
		}
		if !strings.Contains(page, row) {
			t.Errorf("docs/formats.md has no row that begins %s", row)
		}
	}
}
