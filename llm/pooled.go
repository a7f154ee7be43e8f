package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/weft/weft"
	"github.com/weft/weft/llm/internal/batcher"
	"github.com/weft/weft/llm/internal/cluster"
	"github.com/weft/weft/llm/internal/nn"
)

// A pooled model gives one result for a text: it embeds or reranks.

// The steps of a pooled model. A text of more tokens than a step has rows gets a step to itself.
var (
	// Each of an H100's 132 SMs then has the same number of an encoder's jobs, which are 128 rows high.
	gpuSteps = batcher.Limits{Rows: 2 * 132 * 128, Texts: 2048, RunAhead: true}
	// A larger step is no faster on a CPU, and keeps the next caller waiting longer.
	cpuSteps      = batcher.Limits{Rows: 1024, Texts: 256}
	emulatorSteps = batcher.Limits{Rows: 256, Texts: 32, RunAhead: true}
)

var (
	errNoPooling = invalid("it is an encoder, which generates no text, and no modules.json or GGUF key names a pooling to embed with: "+
		`open an embedding model such as %s, or name a pooling such as "mean" (Options.Pooling, --pooling)`, DefaultEmbedder)
	errNotFinite = errors.New("is not finite: the model's weights are damaged, or overflow")
)

func checkHasPooling(info Info) error {
	if info.Task == TaskEmbed && info.Pooling == "" {
		return errNoPooling
	}
	return nil
}

// startBatcher loads a pooled model.
func (m *Model) startBatcher(ctx context.Context, s source, found surveyed, opt Options) error {
	m.head, m.causal = found.settings.Head, !found.settings.Bidirectional
	if m.head.Pooling == "" {
		return errNoPooling
	}
	if positions := found.whole.needs.Positions; positions > 0 && opt.Context > positions {
		return invalid("Context is %d, but the model has only %d positions", opt.Context, positions)
	}
	textTokens := cmp.Or(opt.Context, m.head.Limit(found.settings.Context))
	rooms, err := m.ranks.rooms(ctx, found.own.usage.Bytes)
	if err != nil {
		return err
	}
	room := tightest(rooms, 0)
	limits, err := m.chooseSteps(found.own.needs, room, textTokens, opt)
	if err != nil {
		return onRank(room, err)
	}
	model, _, err := m.loadWeightsAndText(ctx, found, opt)
	if err != nil {
		return err
	}
	m.info = describe(s, m.files, found, m.text, opt)
	m.info.Context, m.info.MaxBatch = textTokens, limits.Texts
	executor, err := m.ranks.startBatcher(ctx, model, max(limits.Rows, textTokens), limits.Texts)
	if err != nil {
		return err
	}
	m.batcher = batcher.New(executor, limits, m.log)
	m.scheduler = m.batcher
	return nil
}

// chooseSteps sizes the batcher for texts of up to so many tokens, and refuses a model that the device has no room for.
func (m *Model) chooseSteps(needs *nn.Needs, rank cluster.Room, textTokens int, opt Options) (batcher.Limits, error) {
	device, l := rank.Device, cpuSteps
	if device.Emulated {
		l = emulatorSteps
	} else if device.Backend == "cuda" {
		l = gpuSteps
	}
	l.Texts = cmp.Or(opt.MaxBatch, l.Texts)
	l.Calls = l.Texts + opt.queue()
	if device.TotalMemory <= 0 {
		return l, nil
	}
	// A small device may have to hold other models too.
	const leastRows, shareOfRoom = 1024, 8
	room := device.FreeMemory - rank.WeightBytes
	workBytes := func() int64 { return needs.TextSpaceBytes(m.device, max(l.Rows, textTokens), l.Texts) }
	for l.Rows > max(textTokens, leastRows) && workBytes() > room/shareOfRoom {
		l.Rows /= 2
	}
	if workBytes() > room {
		return l, fmt.Errorf("%w: it needs %s for weights and %s to work on texts of up to %d tokens, but %s (%s) has %s free; "+
			"a shorter Context takes less", weft.ErrOutOfMemory, size(rank.WeightBytes), size(workBytes()), textTokens,
			device.Backend, device.Name, size(device.FreeMemory))
	}
	return l, nil
}

// checkTask refuses a call that is for another kind of model, and says what to do instead.
func (m *Model) checkTask(wanted Task) error {
	if m.info.Task == wanted {
		return nil
	}
	is := map[Task]string{
		TaskGenerate: "a model that generates text, and has no pooling",
		TaskEmbed:    "an embedding model, which turns texts into vectors (Embed, weft embed)",
		TaskRerank:   "a reranker, which scores documents against a query (Rerank, weft rerank)",
	}[m.info.Task]
	advice := map[Task]string{
		TaskGenerate: "to generate text, open a chat model such as " + DefaultModel,
		TaskEmbed:    "to embed texts, open an embedding model such as " + DefaultEmbedder,
		TaskRerank:   "to rerank, open a cross-encoder such as " + DefaultReranker,
	}[wanted]
	if wanted == TaskGenerate && m.causal {
		advice += `, or open this one with the pooling "none" (Options.Pooling, --pooling)`
	}
	return invalid("%s is %s: %s", m.info.Name, is, advice)
}

// textLimit returns the most tokens of a text in a call that has that MaxTokens.
func (m *Model) textLimit(maxTokens int) int {
	return min(cmp.Or(maxTokens, m.info.Context), m.info.Context)
}

// checkIDs refuses a text of a call that the model cannot read.
func (m *Model) checkIDs(index int, ids []int32) error {
	if len(ids) == 0 {
		return invalid("text %d has no tokens", index)
	}
	for i, id := range ids {
		if id < 0 || int(id) >= m.info.Vocabulary {
			return invalid("token %d of text %d is %d, but the model's ids are 0 to %d", i, index, id, m.info.Vocabulary-1)
		}
	}
	return nil
}

func countTokens(texts []nn.Text) (tokens int) {
	for _, text := range texts {
		tokens += len(text.IDs)
	}
	return tokens
}

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
