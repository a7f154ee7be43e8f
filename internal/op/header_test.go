package op_test

import (
	"flag"
	"os"
	"strings"
	"testing"
	"text/template"

	"github.com/weft/weft/internal/op"
)

var update = flag.Bool("update", false, "rewrite cuda/runtime/dtypes.h")

const runtimeHeader = `/* Code generated from internal/op/dtype.go by "go generate ./internal/op". DO NOT EDIT. */
#ifndef WEFT_DTYPES_H
#define WEFT_DTYPES_H

#include <stdbool.h>

#include "../cuda_backend.h"

/* Calls X(name, values, bytes) for each type WEFT_<name>. A row of that type is stored as a run of blocks, each of so
 * many values in so many bytes. Both are 0 for a type that is stored in some other way. */
/* clang-format off */
#define WRT_FOR_EACH_DTYPE(X){{range .}} \
    X({{.Type}}, {{.Values}}, {{.Bytes}}){{end}}
/* clang-format on */

static inline const char *wrt_dtype_name(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return #name;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return "unknown";
}

/* The values in one block; 0 for an unknown type. */
static inline int wrt_block_values(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return values;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return 0;
}

/* The size of one block; 0 for an unknown type. */
static inline int wrt_block_bytes(weft_dtype dtype) {
#define WRT_ROW(name, values, bytes)                                                                                   \
    if (dtype == WEFT_##name) return bytes;
    WRT_FOR_EACH_DTYPE(WRT_ROW)
#undef WRT_ROW
    return 0;
}

/* What the length of a row of blocks must be a multiple of; 0 for an unknown type. */
static inline int wrt_cols_multiple(weft_dtype dtype) {
{{- range .}}{{if ne .Type.ColsMultiple .Values}}
    if (dtype == WEFT_{{.Type}}) return {{.Type.ColsMultiple}};{{end}}{{end}}
    return wrt_block_values(dtype);
}

/* Whether this is a type of weight that is stored as rows of blocks, and so one that weft_weight_new takes. */
static inline bool wrt_is_block_weight(weft_dtype dtype) {
{{- range .}}{{if .Type.IsBlockWeight}}
    if (dtype == WEFT_{{.Type}}) return true;{{end}}{{end}}
    return false;
}

#endif
`

func TestRuntimeHeaderIsFresh(t *testing.T) {
	type row struct {
		Type          op.DType
		Values, Bytes int
	}
	var rows []row
	for _, dtype := range op.Types() {
		values, bytes := dtype.Block()
		rows = append(rows, row{Type: dtype, Values: values, Bytes: bytes})
	}
	var want strings.Builder
	if err := template.Must(template.New("").Parse(runtimeHeader)).Execute(&want, rows); err != nil {
		t.Fatal(err)
	}
	const path = "../../cuda/runtime/dtypes.h"
	if *update {
		if err := os.WriteFile(path, []byte(want.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if readText(t, path) != want.String() {
		t.Error("cuda/runtime/dtypes.h is stale; run go generate ./internal/op")
	}
}

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(data), "\r\n", "\n")
}
