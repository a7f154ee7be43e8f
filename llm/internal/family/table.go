package family

// families lists every family. docs/families.md has the steps to add one.
var families = []row{
	{modelTypes: []string{"llama"}, gguf: "llama", new: func() family { return &llama{} }},
	{modelTypes: []string{"mistral"}, new: func() family { return &mistral{} }},
	{modelTypes: []string{"qwen2"}, gguf: "qwen2", new: func() family { return &qwen2{} }},
	{modelTypes: []string{"qwen3"}, gguf: "qwen3", new: func() family { return &qwen3{} }, pools: true},
	{modelTypes: []string{"gemma3", "gemma3_text"}, gguf: "gemma3", new: func() family { return &gemma3{} }, pools: true, ggufEncoder: embeddingGemma},
	{modelTypes: []string{"phi3"}, gguf: "phi3", new: func() family { return &phi3{} }},
	{modelTypes: []string{"mistral3", "ministral3"}, gguf: "mistral3", new: func() family { return &mistral3{} }},
	{modelTypes: []string{"qwen3_vl", "qwen3_vl_text"}, gguf: "qwen3vl", new: func() family { return &qwen3VL{} }},
	{modelTypes: []string{"qwen3_vl_moe", "qwen3_vl_moe_text"}, gguf: "qwen3vlmoe", new: func() family { return &qwen3VLMoE{} }},
	{modelTypes: []string{"qwen3_5", "qwen3_5_text"}, gguf: "qwen35", new: func() family { return &qwen35{} }},
	{modelTypes: []string{"qwen3_5_moe", "qwen3_5_moe_text"}, gguf: "qwen35moe", new: func() family { return &qwen35MoE{} }},
	{modelTypes: []string{"lfm2", "lfm2_vl"}, gguf: "lfm2", new: func() family { return &lfm2{} }},
	{modelTypes: []string{"lfm2_moe"}, gguf: "lfm2moe", new: func() family { return &lfm2MoE{} }},
	{modelTypes: []string{"gemma4", "gemma4_text", "gemma4_unified", "gemma4_unified_text"}, gguf: "gemma4", new: func() family { return &gemma4{} }},
	{modelTypes: []string{"smollm3"}, gguf: "smollm3", new: func() family { return &smolLM3{} }},
	{modelTypes: []string{"granite", "granitemoehybrid"}, gguf: "granite", new: func() family { return &granite{} }},
	{modelTypes: []string{"granitemoe", "granitemoeshared"}, gguf: "granitemoe", new: func() family { return &granite{} }},
	{modelTypes: []string{"mixtral"}, ggufWithExperts: "llama", new: func() family { return &mixtral{} }},
	{modelTypes: []string{"qwen3_moe"}, gguf: "qwen3moe", new: func() family { return &qwen3MoE{} }},
	{modelTypes: []string{"gpt_oss"}, gguf: "gpt-oss", new: newGPTOSS},
	{modelTypes: []string{"bert"}, gguf: "bert", new: func() family { return &bert{} }, pools: true},
	{modelTypes: []string{"roberta"}, new: func() family { return &roberta{} }, pools: true},
	{modelTypes: []string{"xlm-roberta", "camembert"}, new: func() family { return &roberta{} }, pools: true},
	{modelTypes: []string{"mpnet"}, new: func() family { return &mpnet{} }, pools: true},
}

// row says which files are a family's.
type row struct {
	modelTypes []string // as config.json has them; the first is the family's name
	gguf       string   // its general.architecture, if it has one of its own
	new        func() family

	ggufWithExperts string // another family's architecture, whose files are this one's if they have experts
	ggufEncoder     string // the architecture of its bidirectional models
	pools           bool   // it can embed; package hub fetches the files for that by the same modelTypes
}
