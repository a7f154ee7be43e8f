package main

import (
	"fmt"

	"github.com/weft/weft/llm"
)

func deviceText(m *llm.Model) string {
	d := m.Device()
	if d.Fallback != "" {
		return fmt.Sprintf("%s (%s; no GPU: %s)", d.Backend, d.Name, d.Fallback)
	}
	return fmt.Sprintf("%s (%s)", d.Backend, d.Name)
}
