// Package llm runs a language model inside a Go program.
//
// [Open] loads a GGUF file, a Hugging Face folder or a model of the hub. [Model.Chat] and
// [Model.Generate] return a [Stream]: range over it for the text as it comes, or call
// [Stream.Collect] for the whole result.
//
// [ChatAs] returns a Go value, and a [Constraint] holds any answer to a schema, a pattern or a list. [NewTool] makes a tool
// of a function, and [ChatWithTools] runs the model's calls. They take a [Runner], for which package llmtest has a fake.
//
// With an embedding model, [Model.Embed] turns texts into vectors. With a cross-encoder, [Model.Rerank] scores documents
// against a query.
//
// A [Group] divides a model among several GPUs, or among machines that call [Work].
//
// A Model is safe for concurrent use. Calls join and leave one running batch at every step, share
// the prefixes that they have in common, and wait their turn when the key/value cache is full.
package llm
