// Package envflag reads a switch from the environment as Python's huggingface_hub does.
package envflag

import (
	"os"
	"slices"
	"strings"
)

// On reports whether the first of the variables that has a value is 1, on, yes or true, in either case.
func On(variables ...string) bool {
	for _, variable := range variables {
		if value := os.Getenv(variable); value != "" {
			return slices.Contains([]string{"1", "on", "yes", "true"}, strings.ToLower(value))
		}
	}
	return false
}
