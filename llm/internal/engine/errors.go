package engine

import "errors"

// The errors of an engine, which package llm exports.
var (
	ErrBusy      = errors.New("the model is busy")
	ErrClosed    = errors.New("the model is closed")
	ErrUnhealthy = errors.New("the model is unhealthy")
)
