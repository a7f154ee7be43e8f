package main

import (
	"context"
	"fmt"

	"github.com/weft/weft/llm"
)

// kinds has, for each task, what its models are called, the command that runs them and the default one.
var kinds = map[llm.Task]struct{ noun, command, example string }{
	llm.TaskGenerate: {noun: "a model that generates text", command: "run", example: llm.DefaultModel},
	llm.TaskEmbed:    {noun: "an embedding model", command: "embed", example: llm.DefaultEmbedder},
	llm.TaskRerank:   {noun: "a reranker", command: "rerank", example: llm.DefaultReranker},
}

// useFor is use for a command that needs a model with that task.
func (f *modelFlags) useFor(ctx context.Context, c *console, task llm.Task, work func(*llm.Model) error) error {
	return f.use(ctx, c, func(m *llm.Model) error {
		info := m.Info()
		if info.Task == task {
			return work(m)
		}
		is, wanted := kinds[info.Task], kinds[task]
		advice := fmt.Sprintf("this command needs %s, such as %s", wanted.noun, wanted.example)
		if task == llm.TaskGenerate && info.Pooling == "last" { // the pooling of decoders
			advice += ", or -pooling none"
		}
		return fmt.Errorf("%s is %s (see weft %s): %s", info.Name, is.noun, is.command, advice)
	})
}
