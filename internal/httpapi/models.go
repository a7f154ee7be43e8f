package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weft/weft/llm"
)

// Served is one model of a site.
type Served struct {
	Model llm.Service
	Name  string // under which it is served
	// OwnsPrompts says that nothing reads a request's messages once they are encoded, so that they can be wiped to free
	// their memory. A model does not, but a wrapper or a fake may keep them.
	OwnsPrompts bool

	task      llm.Task
	labels    labels // of its metrics
	latencies latencies
}

func newServed(name string, model llm.Service) *Served {
	_, unwrapped := model.(*llm.Model)
	return &Served{Model: model, Name: name, OwnsPrompts: unwrapped, task: cmp.Or(model.Info().Task, llm.TaskGenerate)}
}

// namedModels returns the models in the order of their names, which their metrics carry.
func namedModels(models map[string]llm.Service) (list []*Served, err error) {
	if len(models) == 0 {
		return nil, errors.New("there is no model to serve")
	}
	for _, name := range slices.Sorted(maps.Keys(models)) {
		switch {
		case name == "":
			return nil, errors.New("a model's name is empty")
		case models[name] == nil:
			return nil, fmt.Errorf("the model %q is nil", name)
		}
		m := newServed(name, models[name])
		m.labels = m.labels.with("model", name)
		list = append(list, m)
	}
	return list, nil
}

// tasks has the words with which a client is sent to the right model or route.
var tasks = map[llm.Task]struct{ verb, route, example string }{
	llm.TaskGenerate: {verb: "generate text", route: "/v1/chat/completions", example: llm.DefaultModel},
	llm.TaskEmbed:    {verb: "embed", route: "/v1/embeddings", example: llm.DefaultEmbedder},
	llm.TaskRerank:   {verb: "rerank", route: "/v1/rerank", example: llm.DefaultReranker},
}

// candidates returns the models for a request that names none. A route with no task of its own prefers those that generate.
func (s *Site) candidates(task llm.Task) []*Served {
	able := slices.DeleteFunc(slices.Clone(s.Models), func(m *Served) bool { return m.task != cmp.Or(task, llm.TaskGenerate) })
	if task == "" && len(able) == 0 {
		return s.Models
	}
	return able
}

// named returns the model with that name, or nil.
func (s *Site) named(name string) *Served {
	if i := slices.IndexFunc(s.Models, func(m *Served) bool { return m.Name == name }); i >= 0 {
		return s.Models[i]
	}
	return nil
}

// choose returns the model for a request. If only one can do the task, it answers to every name but another model's.
func (s *Site) choose(name string, task llm.Task) (*Served, error) {
	m, able := s.named(name), s.candidates(task)
	switch {
	case m != nil && (task == "" || m.task == task):
		return m, nil
	case m != nil:
		return nil, wrongTask(m, task, able)
	case name != "" && (s.Options.ModelName != "" || len(able) > 1):
		return nil, s.noSuchModel(name)
	case len(able) > 1:
		return nil, Refusal(http.StatusBadRequest, "missing_required_parameter", "model", "'model' is required: use %s", oneOf(able))
	case len(able) == 1:
		return able[0], nil
	case len(s.Models) == 1:
		return nil, wrongTask(s.Models[0], task, nil)
	}
	return nil, Refusal(http.StatusBadRequest, "invalid_value", "model", "%s", whoCan(task, nil))
}

func wrongTask(m *Served, task llm.Task, able []*Served) error {
	return Refusal(http.StatusBadRequest, "invalid_value", "model", "the model %q cannot %s, and is for %s: %s",
		m.Name, tasks[task].verb, tasks[m.task].route, whoCan(task, able))
}

func whoCan(task llm.Task, able []*Served) string {
	if len(able) == 0 {
		return fmt.Sprintf("this server has no model that can %s; start it with one such as %s", tasks[task].verb, tasks[task].example)
	}
	return "here, set 'model' to " + oneOf(able)
}

func (s *Site) noSuchModel(name string) error {
	return Refusal(http.StatusNotFound, "model_not_found", "model", "the model %.100q does not exist: this server has %s",
		name, strings.Join(quotedNames(s.Models), ", "))
}

func oneOf(models []*Served) string { return strings.Join(quotedNames(models), " or ") }

func quotedNames(models []*Served) (names []string) {
	for _, m := range models {
		names = append(names, fmt.Sprintf("%q", m.Name))
	}
	return names
}

// card has the members of OpenAI's API and then those of Anthropic's. Each one's clients ignore the other's.
func (s *Site) card(m *Served) any {
	context := m.Model.Info().Context
	return Object{
		"id": m.Name, "object": "model", "created": s.created.Unix(), "owned_by": "weft", "max_model_len": context, "task": m.task,
		"type": "model", "display_name": m.Name, "created_at": s.created.UTC().Format(time.RFC3339), "max_input_tokens": context,
	}
}

func describeModels(x *Exchange) error {
	name := strings.TrimPrefix(x.Request.URL.Path[len(modelsPath):], "/")
	if name == "" {
		return x.SendJSON(http.StatusOK, Object{
			"object": "list", "data": ListOf(slices.Values(x.Models), x.card),
			"has_more": false, "first_id": x.Models[0].Name, "last_id": x.Models[len(x.Models)-1].Name,
		})
	}
	if m := x.named(name); m != nil {
		return x.SendJSON(http.StatusOK, x.card(m))
	}
	return x.noSuchModel(name)
}
