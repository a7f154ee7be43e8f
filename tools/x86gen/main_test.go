package main

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"testing"
)

func generated(t *testing.T) map[string][]byte {
	files, err := generate()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestCommittedOutputIsCurrent(t *testing.T) {
	files := generated(t)
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(folder, name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("internal/cpu/%s is not what x86gen writes (%v): run go generate ./internal/cpu", name, err)
		}
	}
	committed, _ := filepath.Glob(filepath.Join(folder, "*_amd64.s"))
	for _, path := range committed {
		if name := filepath.Base(path); files[name] == nil {
			t.Errorf("internal/cpu/%s does not come from x86gen", name)
		}
	}
}

var (
	encodedLine = regexp.MustCompile(`(?m)^\t(LONG .*) // (.*)$`)
	encodedData = regexp.MustCompile(`(LONG|BYTE) \$(\w+)`)
)

// Few hosts can run the instructions of encode.go, but the GNU assembler knows them all.
func TestEncodingsMatchTheGNUAssembler(t *testing.T) {
	if _, err := exec.LookPath("as"); err != nil || runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		t.Skip("needs binutils 2.36 or later for linux/amd64")
	}
	var source, ours []byte
	for _, text := range generated(t) {
		for _, line := range encodedLine.FindAllSubmatch(text, -1) {
			source = append(append(source, line[2]...), '\n')
			for _, datum := range encodedData.FindAllSubmatch(line[1], -1) {
				value, _ := strconv.ParseUint(string(datum[2]), 0, 32)
				if string(datum[1]) == "LONG" {
					ours = binary.LittleEndian.AppendUint32(ours, uint32(value))
				} else {
					ours = append(ours, byte(value))
				}
			}
		}
	}
	assemble := exec.Command("sh", "-c", "as -o code.o && objcopy -O binary -j .text code.o code")
	assemble.Dir, assemble.Stdin = t.TempDir(), bytes.NewReader(source)
	if output, err := assemble.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	theirs, err := os.ReadFile(filepath.Join(assemble.Dir, "code"))
	if err != nil || len(ours) == 0 || !bytes.Equal(ours, theirs) {
		t.Errorf("our %d bytes are not the assembler's %d (%v)", len(ours), len(theirs), err)
	}
}
