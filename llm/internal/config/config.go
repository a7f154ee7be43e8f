// Package config reads a model's hyperparameters.
package config

import "errors"

// ErrUnsupported marks what a model needs and Weft lacks.
var ErrUnsupported = errors.New("not supported")
