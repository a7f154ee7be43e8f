package eino

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/cloudwego/eino/components/model"
	"github.com/cloudwego/eino/schema"

	"github.com/weft/weft/llm"
)

// WithConstraint holds the answer of one call to a schema, a pattern or a list of choices.
func WithConstraint(c llm.Constraint) model.Option {
	return model.WrapImplSpecificOptFn(func(o *llm.GenerateOptions) { o.Constraint = c })
}

// WithReasoning shapes what the model thinks in one call.
func WithReasoning(r llm.Reasoning) model.Option {
	return model.WrapImplSpecificOptFn(func(o *llm.GenerateOptions) { o.Reasoning = r })
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %w", llm.ErrInvalid, fmt.Errorf(format, args...))
}

// applyCommon lays eino's common options over opt. The model's name is ignored, since a runner is one model.
func applyCommon(opt *llm.GenerateOptions, common *model.Options) (err error) {
	switch {
	case len(common.DeferredTools) > 0 || common.ToolSearchTool != nil:
		return invalid("WithDeferredTools and WithToolSearchTool are not supported: use WithTools")
	case common.AgenticToolChoice != nil:
		return invalid("WithAgenticToolChoice is not for a chat model: use WithToolChoice")
	}
	if common.Temperature != nil {
		opt.Temperature = float64(*common.Temperature)
		if opt.Temperature == 0 && opt.SuggestedSampling {
			opt.TopK = 1 // greedy, though the model's own temperature takes the place of a 0
		}
	}
	if common.TopP != nil {
		opt.TopP = float64(*common.TopP)
	}
	if common.MaxTokens != nil {
		opt.MaxTokens = *common.MaxTokens
	}
	if common.Stop != nil {
		opt.Stop = common.Stop
	}
	if common.Tools != nil {
		if opt.Tools, err = convertTools(common.Tools); err != nil {
			return err
		}
	}
	if common.ToolChoice != nil {
		return applyToolChoice(opt, *common.ToolChoice, common.AllowedToolNames)
	}
	return nil
}

// applyToolChoice shows the model only the allowed tools, if any are named.
func applyToolChoice(opt *llm.GenerateOptions, choice schema.ToolChoice, allowed []string) error {
	opt.ToolChoice = llm.ToolChoice{Single: opt.ToolChoice.Single}
	switch choice {
	case schema.ToolChoiceAllowed:
	case schema.ToolChoiceForbidden:
		opt.ToolChoice.None = true
	case schema.ToolChoiceForced:
		opt.ToolChoice.Required = true
	default:
		return invalid("the tool choice is %.40q; want allowed, forbidden or forced", choice)
	}
	for _, name := range allowed {
		if !slices.ContainsFunc(opt.Tools, func(t llm.Tool) bool { return t.Name == name }) {
			return invalid("the tool choice allows %.64q, which is not among the tools", name)
		}
	}
	if len(allowed) > 0 {
		opt.Tools = slices.DeleteFunc(slices.Clone(opt.Tools), func(t llm.Tool) bool { return !slices.Contains(allowed, t.Name) })
	}
	return nil
}

func convertTools(infos []*schema.ToolInfo) ([]llm.Tool, error) {
	var tools []llm.Tool
	for i, info := range infos {
		if info == nil {
			return nil, invalid("tool %d is nil", i)
		}
		tool := llm.Tool{Name: info.Name, Description: info.Desc}
		parameters, err := info.ToJSONSchema()
		if err == nil && parameters != nil {
			tool.Parameters, err = json.Marshal(parameters)
		}
		if err != nil {
			return nil, invalid("the parameters of tool %.64q: %w", info.Name, err)
		}
		tools = append(tools, tool)
	}
	return tools, nil
}
