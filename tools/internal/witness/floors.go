package witness

// floor is the largest error that a witness allows, for each kind of arithmetic. 0 means exact.
type floor struct {
	CPU      float64
	CPUInt   float64 // where the CPU rounds activations to integers, for a quantised weight
	CUDA     float64
	CUDABF16 float64 // where the GPU multiplies in bfloat16 instead of float16
}

// floors bounds the relative L2 error against cpuref. Each is a recorded threshold, not a measured
// pass: two to four times what the arithmetic alone should give.
//
// Rounding a factor costs 2e-4 in float16, 1.7e-3 in bfloat16, and 4e-5 as 15-bit integers in
// blocks of 32. Independent errors add as squares, and a gate raises them by about 1.6. Float32 sums
// and fast exponentials stay near 1e-6. Attention rounds q, k, v and the softmax to float16, and a
// score's error grows with its size. A sampled pick is judged by its distance, in cumulative
// probability, from the random number.
//
// A whole model compounds the errors of its layers. Two layers round about 25 factors on a GPU, which
// gives 1e-3 in float16 and 6e-3 in bfloat16, and up to twice that where a K-quant subtracts its
// offset. The CPU has only the float16 cache and the integers, 4e-4. Head norms sharpen the scores.
var floors = map[string]floor{
	"decode":        {CPU: 1e-5, CPUInt: 1.5e-4, CUDA: 1.5e-3, CUDABF16: 6e-3},
	"decode-gated":  {CPU: 2e-5, CPUInt: 2.5e-4, CUDA: 2.5e-3, CUDABF16: 1.2e-2},
	"prefill":       {CPU: 1e-5, CPUInt: 1.5e-4, CUDA: 1.5e-3, CUDABF16: 6e-3},
	"prefill-gated": {CPU: 2e-5, CPUInt: 2.5e-4, CUDA: 2.5e-3, CUDABF16: 1.2e-2},
	"awq":           {CPUInt: 1.5e-4, CUDA: 1.5e-3, CUDABF16: 6e-3},
	"awq-gated":     {CPUInt: 2.5e-4, CUDA: 2.5e-3, CUDABF16: 1.2e-2},

	// An x in e4m3 costs 2.7e-2, and experts round two. A tensor core's sums of such products keep about 13 bits.
	"prefill-fp8":         {CPUInt: 1e-5, CUDA: 1.5e-3, CUDABF16: 2.5e-3},
	"prefill-fp8-rounded": {CPUInt: 1e-5, CUDA: 9e-2},

	"feed-forward":    {CPU: 1e-5, CPUInt: 3e-4, CUDA: 3e-3, CUDABF16: 1.2e-2},
	"experts-decode":  {CPU: 1e-5, CPUInt: 3e-4, CUDA: 3e-3, CUDABF16: 1.2e-2},
	"experts-prefill": {CPU: 1e-5, CPUInt: 3e-4, CUDA: 3e-3, CUDABF16: 1.2e-2},

	"rmsnorm": {CPU: 1e-5, CUDA: 1e-5},
	"join":    {CPU: 1e-5, CUDA: 1e-5},
	"gate":    {CPU: 1e-5, CUDA: 1e-5},
	"rotate":  {CPU: 1e-5, CUDA: 1e-5},
	"embed":   {CPU: 1e-6, CUDA: 1e-3},
	"upload":  {CPU: 1e-6, CUDA: 1e-3},
	"add":     {},
	"gather":  {},
	"copy":    {},

	"attention-decode":    {CPU: 2.5e-3, CUDA: 2.5e-3},
	"attention-prefill":   {CPU: 2.5e-3, CUDA: 2.5e-3},
	"attention-invariant": {CPU: 2.5e-3, CUDA: 2.5e-3},
	// The oracle rounds keys and values as the cache does, which leaves the roundings to float16. A GPU has two more of
	// q, and one of k. A key that was not computed to the same bits changes a code in one head of a thousand.
	"attention-fp8": {CPU: 1e-3, CUDA: 2.5e-3},

	// All is float32, or has 22 of its bits. A delta net's state keeps the roundings of as many rows as it remembers, a few hundred here.
	"short-conv": {CPU: 1e-6, CUDA: 1e-6},
	"delta-net":  {CPU: 1e-5, CUDA: 1e-5},

	"short-conv-invariant": {CPU: 1e-6, CUDA: 1e-6},
	"delta-net-invariant":  {CPU: 1e-5, CUDA: 1e-5},

	// A GPU rounds four factors in a feed-forward block, and eight or more in attention.
	"encoder-feed-forward": {CPU: 1e-5, CPUInt: 3e-4, CUDA: 2e-3},
	"encoder-attention":    {CPU: 1e-5, CPUInt: 3e-4, CUDA: 3e-3},
	"layer-norm":           {CPU: 1e-5, CUDA: 1e-5},
	"pool":                 {CPU: 1e-6, CUDA: 1e-6},

	// NCCL adds the ranks' terms in an order of its own.
	"collectives": {CPU: 2e-7, CUDA: 2e-7},

	"replay":           {},
	"dependent-launch": {},
	"two-devices":      {},
	"transfer":         {},

	"llama":   {CPU: 2.5e-3, CUDA: 6e-3, CUDABF16: 2e-2},
	"mistral": {CPU: 1.2e-3, CUDA: 5e-3, CUDABF16: 2e-2},
	"qwen2":   {CPU: 1.2e-3, CUDA: 3e-3, CUDABF16: 2e-2},
	"qwen3":   {CPU: 2e-3, CUDA: 6e-3, CUDABF16: 2e-2},
	"gemma3":  {CPU: 2e-3, CUDA: 6e-3, CUDABF16: 2e-2},

	"toy-models": {CPU: 2.5e-3, CUDA: 6e-3, CUDABF16: 2e-2},
	// Dividing a model changes only the order of its sums, so these are the floors of whole ones.
	"divided-models": {CPU: 2.5e-3, CUDA: 6e-3, CUDABF16: 2e-2},
	// Only those that are decoders have a float16 cache on the CPU.
	"toy-embedders": {CPU: 2.5e-3, CUDA: 5e-3},

	// Rounding x to e4m3 costs 2.7e-2. Two layers do it eight times, and two of those go through a gate: 9e-2.
	"fp8-model": {CPU: 1.5e-3, CUDA: 9e-2},

	"sparse-store":  {},
	"sparse-select": {},
	"sparse-index":  {CPU: 1e-5, CUDA: 1e-5},
	"sparse-attend": {CPU: 1e-5, CUDA: 6e-3},
	"sparse-step":   {CPU: 1e-5, CUDA: 6e-3},

	"argmax": {},
	"sample": {CPU: 2e-5, CUDA: 2e-5},

	"adjust":   {CPU: 1e-6, CUDA: 1e-6},
	"logprobs": {CPU: 2e-6, CUDA: 2e-6},

	// These are the floors of the same ops above. Between one company and another, no bit may differ.
	"matmul-invariant":   {CPU: 1e-5, CPUInt: 1.5e-4, CUDA: 1.5e-3, CUDABF16: 6e-3},
	"gated-invariant":    {CPUInt: 2.5e-4, CUDA: 2.5e-3, CUDABF16: 1.2e-2},
	"experts-invariant":  {CPU: 1e-5, CPUInt: 3e-4, CUDA: 3e-3, CUDABF16: 1.2e-2},
	"rows-invariant":     {CPU: 1e-5, CUDA: 1e-5},
	"sample-invariant":   {CPU: 2e-5, CUDA: 2e-5},
	"adjust-invariant":   {CPU: 1e-6, CUDA: 1e-6},
	"logprobs-invariant": {CPU: 2e-6, CUDA: 2e-6},
	"models-invariant":   {}, // it compares bits alone
}

// of returns the floor on a backend. The "ref" backend is held to the CPU's.
func (f floor) of(backend string, coarse bool) float64 {
	switch {
	case backend == "cuda" && coarse:
		return f.CUDABF16
	case backend == "cuda":
		return f.CUDA
	case coarse:
		return f.CPUInt
	}
	return f.CPU
}
