package httpapi

import (
	"github.com/weft/weft"
	"github.com/weft/weft/llm"
)

// replicaLoad is what the endpoint picker of Kubernetes' inference gateway knows of a replica.
// A picker chooses among servers, not models, so it covers all the models of a site.
type replicaLoad struct {
	queued, running int
	pages           int
	cacheUse        float64 // of the fullest cache, from 0 to 1
}

func (l *replicaLoad) add(stats llm.Stats) {
	l.queued += stats.Queued
	l.running += stats.Running
	l.pages += stats.Pages
	if stats.Pages > 0 { // an encoder has no cache
		l.cacheUse = max(l.cacheUse, float64(stats.PagesInUse)/float64(stats.Pages))
	}
}

// expose uses vLLM's names, which a picker reads unless it is configured otherwise.
func (l *replicaLoad) expose(e *exposition) {
	e.labels = ""
	e.scalar("gauge", "vllm:num_requests_waiting", "Requests that wait, over all models.", l.queued)
	e.scalar("gauge", "vllm:num_requests_running", "Requests in a batch, over all models.", l.running)
	e.scalar("gauge", "vllm:kv_cache_usage_perc", "Fraction of the fullest cache that running requests hold, from 0 to 1.", l.cacheUse)

	// From these a picker guesses which prefixes a replica still holds. It counts an error at each scrape that lacks them.
	e.labels = e.labels.with("block_size", weft.PageSize).with("num_gpu_blocks", l.pages)
	e.scalar("gauge", "vllm:cache_config_info", "The tokens in a page and the pages of all caches, as labels.", 1)
}
