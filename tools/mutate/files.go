package main

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
)

// subject says who tests a file.
type subject struct {
	families  []string // those whose FAMILY= takes the file
	witnesses string   // a pattern for the names of the cases that a mutant of it must pass
}

var (
	matmul     = []string{"matmul-decode", "matmul-prefill", "awq"}
	decode     = []string{"matmul-decode"}
	prefill    = []string{"matmul-prefill"}
	attention  = []string{"attention"}
	argmax     = []string{"argmax"}
	experts    = []string{"experts"}
	sparse     = []string{"sparse-attention"}
	invariance = []string{"batch-invariance"}
	encoder    = []string{"encoder"}
	recurrent  = []string{"recurrent"}
)

const (
	products       = "^(decode|prefill|awq|feed-forward)"
	fusedProducts  = "^(decode|awq)"
	oneRowProducts = "^decode.*rows=1,"
	stagedProducts = "^(prefill|awq|feed-forward|experts-prefill)"
	pipedProducts  = "^(prefill|feed-forward|experts-prefill|(matmul|gated|experts)-invariant)"
	strands        = "^(matmul|gated|experts)-invariant"
	weights        = "^(decode|prefill|awq|embed|upload)"
	reordered      = "^(decode|prefill).*@order"
	oneRowSpans    = "^attention-(decode|(prefill|fp8|invariant)/(far|.*1@))"
	small          = "^(rmsnorm|join|copy|add|gate|rotate|gather)/"
	onLogits       = "^(argmax|sample|adjust|logprobs)/"
	planned        = "^(decode|prefill|awq|attention|argmax|sample|sparse|experts|feed-forward)|-invariant/"
)

// plannedFamilies are those for which a plan chooses something.
var plannedFamilies = slices.Concat(matmul, attention, sparse, experts, argmax)

// subjects has a row for each file of kernels or launchers. An empty pattern means every case.
var subjects = map[string]subject{
	"kernels/common.cuh": {[]string{"elementwise"}, ""},
	"kernels/launch.cuh": {[]string{"elementwise"}, ""},

	"cuda_plan.cu":              {plannedFamilies, planned},
	"cuda_plan_matmul.cu":       {plannedFamilies, planned},
	"kernels/plan.cuh":          {plannedFamilies, planned},
	"kernels/plans/common.cuh":  {plannedFamilies, planned},
	"kernels/plans/fused.cuh":   {decode, planned},
	"kernels/plans/staged.cuh":  {prefill, planned},
	"kernels/plans/piped.cuh":   {prefill, planned},
	"kernels/plans/strands.cuh": {invariance, strands},

	"cuda_attention.cu":               {attention, "^attention"},
	"kernels/attention.cuh":           {attention, "^attention"},
	"kernels/attention_cache.cuh":     {attention, "^attention"},
	"cuda_attention_fp8.cu":           {attention, "^attention.*fp8"},
	"kernels/attention_cache_fp8.cuh": {attention, "^attention.*fp8"},
	"kernels/attention_launch.cuh":    {attention, "^attention"},
	"kernels/attention_split.cuh":     {attention, oneRowSpans},
	"kernels/attention_many.cuh":      {attention, oneRowSpans},
	"kernels/attention_turn.cuh":      {attention, oneRowSpans},
	"kernels/attention_heads.cuh":     {attention, "^attention"},
	"kernels/attention_mask.cuh":      {attention, "^attention"},
	"kernels/attention_decode.cuh":    {attention, oneRowSpans},
	"kernels/attention_merge.cuh":     {attention, oneRowSpans},
	"kernels/attention_append.cuh":    {attention, "^attention"},
	"kernels/attention_prefill.cuh":   {attention, "^attention-(prefill|fp8)"},
	"kernels/rope.cuh":                {[]string{"attention", "elementwise"}, "^(rotate|attention)"},

	"cuda_kernels.cu":          {[]string{"elementwise"}, small + "|profiled|" + reordered},
	"kernels/elementwise.cuh":  {[]string{"elementwise"}, small},
	"kernels/each_element.cuh": {[]string{"elementwise"}, small},
	"kernels/join.cuh":         {[]string{"elementwise"}, "^join/"},
	"kernels/permute.cuh":      {decode, reordered},

	"cuda_collectives.cu":     {[]string{"group"}, "^collectives/"},
	"kernels/collectives.cuh": {[]string{"group"}, "^collectives/"},

	"cuda_sample.cu":            {argmax, onLogits},
	"kernels/logits.cuh":        {argmax, onLogits},
	"kernels/logits_adjust.cuh": {argmax, "^adjust/"},
	"kernels/logprobs.cuh":      {argmax, "^logprobs/"},
	"kernels/sample.cuh":        {argmax, "^(argmax|sample)/"},

	"cuda_matmul.cu":                  {matmul, products},
	"kernels/matmul.cuh":              {matmul, products},
	"kernels/matmul_ending.cuh":       {matmul, products},
	"kernels/divisor.cuh":             {decode, "^(decode|awq|experts-decode)"},
	"kernels/matmul_chunks.cuh":       {decode, "^(decode|awq|experts-decode)"},
	"kernels/matmul_fused.cuh":        {decode, fusedProducts},
	"kernels/matmul_fused_layout.cuh": {decode, fusedProducts},
	"kernels/matmul_one_row.cuh":      {decode, oneRowProducts},
	"cuda_matmul_staged.cu":           {prefill, stagedProducts},
	"kernels/matmul_expand.cuh":       {prefill, stagedProducts},
	"kernels/matmul_finish.cuh":       {prefill, stagedProducts},
	"kernels/matmul_narrow.cuh":       {prefill, stagedProducts},
	"kernels/carver.cuh":              {prefill, stagedProducts},
	"cuda_matmul_piped.cu":            {prefill, pipedProducts},
	"kernels/matmul_piped.cuh":        {prefill, pipedProducts},
	"kernels/matmul_piped_ending.cuh": {prefill, pipedProducts},
	"kernels/matmul_piped_fp8.cuh":    {prefill, pipedProducts},
	"kernels/matmul_piped_jobs.cuh":   {prefill, pipedProducts},
	"kernels/matmul_piped_legs.cuh":   {prefill, pipedProducts},
	"kernels/matmul_lines.cuh":        {prefill, pipedProducts},
	"kernels/formats/boost.cuh":       {prefill, pipedProducts},
	"kernels/measure.cuh":             {prefill, pipedProducts},
	"kernels/matmul_piped_loops.cuh":  {prefill, pipedProducts},
	"kernels/matmul_piped_rings.cuh":  {prefill, pipedProducts},
	"kernels/matmul_tiled.cuh":        {prefill, stagedProducts},

	"cuda_matmul_strands.cu":            {invariance, strands},
	"kernels/matmul_strands.cuh":        {invariance, strands},
	"kernels/matmul_strands_ending.cuh": {invariance, strands},
	"kernels/matmul_strands_params.cuh": {invariance, strands},
	"kernels/matmul_strands_ring.cuh":   {invariance, strands},

	"cuda_experts.cu":                {experts, "^experts"},
	"kernels/experts.cuh":            {experts, "^experts"},
	"kernels/experts_router.cuh":     {experts, "^experts"},
	"kernels/experts_choose.cuh":     {experts, "^experts"},
	"kernels/experts_inner.cuh":      {experts, "^experts-decode"},
	"kernels/experts_down.cuh":       {experts, "^experts-decode"},
	"kernels/experts_task.cuh":       {experts, "^experts-decode"},
	"cuda_experts_sorted.cu":         {experts, "^experts-prefill"},
	"kernels/experts_sorted.cuh":     {experts, "^experts-prefill"},
	"kernels/experts_few_places.cuh": {experts, "^experts-prefill"},

	"kernels/formats.cuh":            {matmul, weights},
	"kernels/formats/affine.cuh":     {matmul, weights},
	"kernels/formats/awq.cuh":        {matmul, weights},
	"kernels/formats/codes.cuh":      {matmul, weights},
	"kernels/formats/dots.cuh":       {decode, oneRowProducts},
	"kernels/formats/e2m1.cuh":       {matmul, weights},
	"kernels/formats/floats.cuh":     {matmul, weights},
	"kernels/formats/gguf.cuh":       {matmul, weights},
	"kernels/formats/gguf_32.cuh":    {matmul, weights},
	"kernels/formats/gguf_grid.cuh":  {matmul, weights},
	"kernels/formats/gguf_iq4.cuh":   {matmul, weights},
	"kernels/formats/gguf_k.cuh":     {matmul, weights},
	"kernels/formats/gguf_mxfp4.cuh": {matmul, weights},
	"kernels/formats/quantised.cuh":  {matmul, weights},
	"kernels/formats/scaled.cuh":     {matmul, weights},
	"kernels/formats/source.cuh":     {matmul, weights},

	"cuda_weights.cu":   {[]string{"awq", "host-transfer"}, weights},
	"kernels/pack.cuh":  {[]string{"awq", "host-transfer"}, weights},
	"kernels/embed.cuh": {[]string{"elementwise"}, weights},

	"cuda_recurrent.cu":         {recurrent, "^(short-conv|delta-net)/"},
	"kernels/recurrent.cuh":     {recurrent, "^(short-conv|delta-net)/"},
	"kernels/convolution.cuh":   {recurrent, "^(short-conv|delta-net)/"},
	"kernels/delta_rule.cuh":    {recurrent, "^delta-net/"},
	"kernels/delta_step.cuh":    {recurrent, "^delta-net/"},
	"kernels/delta_chunks.cuh":  {recurrent, "^delta-net/"},
	"kernels/delta_prepare.cuh": {recurrent, "^delta-net/"},
	"kernels/delta_feed.cuh":    {recurrent, "^delta-net/"},
	"kernels/delta_carry.cuh":   {recurrent, "^delta-net/"},
	"kernels/delta_finish.cuh":  {recurrent, "^delta-net/"},
	"kernels/split_product.cuh": {recurrent, "^delta-net/"},
	"kernels/delta_scan.cuh":    {recurrent, "^delta-net/"},

	"cuda_encoder.cu":              {encoder, "^(encoder|layer-norm|pool)"},
	"kernels/encoder.cuh":          {encoder, "^(encoder|layer-norm)"},
	"kernels/encoder_norm.cuh":     {encoder, "^(encoder|layer-norm)"},
	"kernels/encoder_pack.cuh":     {encoder, "^encoder"},
	"kernels/encoder_multiply.cuh": {encoder, "^encoder"},
	"kernels/encoder_job.cuh":      {encoder, "^encoder"},
	"kernels/encoder_attend.cuh":   {encoder, "^encoder-attention"},
	"kernels/pool.cuh":             {encoder, "^pool"},

	"cuda_sparse.cu":            {sparse, "^sparse"},
	"kernels/sparse_keys.cuh":   {sparse, "^sparse"},
	"kernels/sparse_attend.cuh": {sparse, "^sparse-(attend|step)"},
	"kernels/sparse_merge.cuh":  {sparse, "^sparse-(attend|step)"},
	"kernels/sparse_index.cuh":  {sparse, "^sparse-(index|step|attend/far)"},
	"kernels/sparse_select.cuh": {sparse, "^sparse-(select|step)"},
}

// unemulated holds the PTX, which the emulator replaces.
var unemulated = []string{"kernels/intrinsics.cuh", "kernels/intrinsics_hopper.cuh"}

// population returns every mutant of a family's files, or with no family of all files. A file that has
// no row in subjects is tested by every case.
func population(sources fs.FS, family string) ([]mutant, error) {
	launchers, _ := fs.Glob(sources, "*.cu") // the patterns are constants
	kernels, _ := fs.Glob(sources, "kernels/*.cuh")
	inFolders, _ := fs.Glob(sources, "kernels/*/*.cuh")
	var all []mutant
	for _, file := range slices.Concat(launchers, kernels, inFolders) {
		if slices.Contains(unemulated, file) || family != "" && !slices.Contains(subjects[file].families, family) {
			continue
		}
		source, err := fs.ReadFile(sources, file)
		if err != nil {
			return nil, err
		}
		all = append(all, mutantsOf(file, string(source))...)
	}
	if len(all) == 0 && family != "" {
		return nil, fmt.Errorf("family %q has no kernels of its own; want one of %v", family, familyNames())
	}
	return all, nil
}

func familyNames() []string {
	names := map[string]bool{}
	for _, s := range subjects {
		for _, family := range s.families {
			names[family] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}
