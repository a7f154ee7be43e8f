package checkpoint

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/weft/weft/llm/internal/config"
)

// A quantiser leaves tensors in a model's layers that change nothing here.

// activationSettings matches those that say how to round activations or the cache to fewer bits.
var activationSettings = regexp.MustCompile(
	`[._](input|output|activation)_(global_)?(scale|scale_ub|zero_point)$|\.(q|k|v|kv|prob)_(scale|zero_point)$|_proj\.[kv]_bias$`)

// allowZeros lets the module have a part that the model does not use, if the load finds only zeros in it.
func (p parts) allowZeros(part string) {
	if t, ok := p.peek(part); ok {
		p.zeros[t.name] = true
	}
}

// isSpare reports whether an unused tensor is one of those.
func (l *Loader) isSpare(name string) bool {
	quantised := l.metQuantised || l.checkpoint.quantization.method != undeclared
	return l.zeros[name] || quantised && activationSettings.MatchString(name)
}

// checkZeros reads the tensors that allowZeros let pass, which a survey cannot.
func (l *Loader) checkZeros() {
	for name := range l.zeros {
		if !l.used[name] && slices.ContainsFunc(l.checkpoint.tensors[name].data, func(b byte) bool { return b != 0 }) {
			l.Fail(config.Unsupported(fmt.Sprintf("tensor %.200q, which the forward pass would not use and which is not zero,", name), ""))
		}
	}
}
